"""Where the marks of each figure go. templates/charts.html draws them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.sizes import format_size
from .budgets import Comparison, budget_name
from .curve import AcceptanceCurve, Setting
from .scoring import Evaluation
from .tally import Answer, percent

WIDTH = 1000
NONE = "none of these"
NAME_LENGTH = 20
LETTER_WIDTH = 0.62  # in units of the font's size
GOLDEN_ANGLE = 137.5  # Hues this far apart take longest to repeat.


class Cell(NamedTuple):
    row: int
    column: int
    kind: str  # its CSS class
    opacity: float
    text: str  # empty if the count does not fit
    hint: str


class ConfusionMatrix(NamedTuple):
    rows: list[str]
    columns: list[str | None]
    cells: list[Cell]
    cell_side: int
    font: int
    margin: float  # for the names


def confusion_matrix(evaluation: Evaluation) -> ConfusionMatrix:
    """A row for each folder, and a column for each answer of `predict`."""
    labels, folders = evaluation.model.labels, evaluation.folders
    columns = {label: column for column, label in enumerate([*labels, None])}
    rows = sorted(folders, key=lambda folder: columns.get(folder, len(labels)))
    side = min(max(int(0.85 * WIDTH / len(columns)), 9), 44)
    font = min(side - 1, 13)
    margin = max(_width(shortened(name), font) for name in [*labels, *rows, NONE]) + 12

    cells = []
    for row, folder in enumerate(rows):
        expected = folder if folder in columns else None
        for label, count in folders[folder].labels.items():
            kind = "good" if label == expected else "bad" if label else "unsure"
            opacity = 0.12 + 0.68 * math.sqrt(count / folders[folder].images)
            text = str(count) if side >= _width(str(count), font) + 8 else ""
            hint = f"{folder!r} as {repr(label) if label else NONE}: {count}"
            cells.append(Cell(row, columns[label], kind, opacity, text, hint))
    return ConfusionMatrix(rows, list(columns), cells, side, font, margin)


class Box(NamedTuple):
    x: float  # of the centre
    y: float
    width: float
    height: float

    def overlaps(self, other: "Box") -> bool:
        across = 2 * abs(self.x - other.x) < self.width + other.width
        return across and abs(self.y - other.y) < self.height


class Cluster(NamedTuple):
    folder: str
    taught: bool
    colour: str
    dots: list[tuple[Answer, float, float]]  # with x and y
    name: Box


class ClassMap(NamedTuple):
    clusters: list[Cluster]
    height: float
    radius: int
    font: int


def class_map(answers: Sequence[Answer], points: Array, labels: Sequence[str]) -> ClassMap:
    """`points` [n, 2] are from 0 to 1."""
    height, edge = 0.7 * WIDTH, 70
    points = points * (WIDTH - 2 * edge, height - edge) + (edge, edge / 2)
    members = defaultdict(list)
    for index, answer in enumerate(answers):
        members[answer.folder].append(index)
    radius, font = (5, 14) if len(answers) < 500 else (3, 10)

    clusters: list[Cluster] = []
    for number, (folder, indices) in enumerate(members.items()):
        dots = [(answers[index], points[index, 0], points[index, 1]) for index in indices]
        colour = f"hsl({number * GOLDEN_ANGLE % 360:.0f} 65% 48%)" if folder in labels else "#999"
        # The middle of a class that is split in two may be empty, so take its densest point.
        own = points[indices]
        x, y = own[np.sqrt(np.linalg.norm(own[:, None] - own, axis=2)).sum(axis=1).argmin()]
        name = Box(x, y, _width(shortened(folder), font), font + 1)
        name = _free_place(name, [cluster.name for cluster in clusters])
        clusters.append(Cluster(folder, folder in labels, colour, dots, name))
    return ClassMap(clusters, height, radius, font)


def _free_place(box: Box, taken: Sequence[Box]) -> Box:
    """Moved up or down a few lines at most, so that names do not cover each other."""
    places = [box._replace(y=box.y + lines * box.height) for lines in (-1, 0, 1, -2, 2, -3, 3)]
    return min(places, key=lambda place: sum(map(place.overlaps, taken)))


class Segment(NamedTuple):
    x: float
    width: float
    legend: str


def stacked_bar(parts: dict[str, int]) -> list[Segment]:
    """Sizes in bytes, by name."""
    x, total, segments = 0.0, sum(parts.values()), []
    for name, size in parts.items():
        segments.append(Segment(x, WIDTH * size / total, f"{name} {format_size(size)}"))
        x += segments[-1].width
    return segments


class Point(NamedTuple):
    x: float
    y: float
    bottom: float  # of its interval
    top: float
    budget: str
    accuracy: str
    crowded: bool  # Its name would cover the previous one, so it goes a line lower.


class Curve(NamedTuple):
    points: list[Point]
    grid_lines: dict[str, float]  # y, by accuracy
    height: int
    left: int
    font: int


def accuracy_curve(comparison: Comparison) -> Curve:
    """The share of right labels and its interval, over budgets on a logarithmic axis."""
    height, left, font = 340, 90, 13
    accuracies = {budget: tally.correct or 0 for budget, tally in comparison.measured.items()}
    intervals = [tally.correct_interval or (0, 1) for tally in comparison.measured.values()]
    ends = [20 * end for interval in intervals for end in interval]  # The axis steps by 5 points.
    low, high = math.floor(min(ends)), math.ceil(max(ends))
    logs = np.log(list(accuracies))
    xs = np.interp(logs, (logs[0] - 0.2, logs[-1] + 0.2), (left, WIDTH - 20))

    def y_of(rate: float) -> float:
        return height * (high - 20 * rate) / (high - low)

    points, free_from = [], 0.0
    for x, (budget, rate), (bottom, top) in zip(xs, accuracies.items(), intervals, strict=True):
        name = budget_name(budget)
        half = _width(name, font) / 2
        crowded = x - half < free_from
        free_from = free_from if crowded else x + half
        points.append(Point(x, y_of(rate), y_of(bottom), y_of(top), name, percent(rate), crowded))
    grid_lines = {f"{rate:.0%}": y_of(rate) for rate in np.arange(low, high + 1) / 20}
    return Curve(points, grid_lines, height, left, font)


class Line(NamedTuple):
    name: str
    kind: str  # its CSS class
    points: list[tuple[float, float]]
    current: tuple[float, float]


class Acceptance(NamedTuple):
    lines: list[Line]
    current_name: str
    columns: dict[str, float]  # x, by the share that is rejected
    grid_lines: dict[str, float]  # y, by the share that is accepted
    height: int


def acceptance_curve(curve: AcceptanceCurve) -> Acceptance:
    """What is accepted, against the taught images that are rejected for it."""
    height, left, right, current = 340, 60, WIDTH - 20, curve.current
    # Nobody chooses to reject more than half of the genuine images.
    reach = 0.5 if (current.missed or 0) < 0.45 else 1.0
    shown = [setting for setting in curve.whole(300) if (setting.missed or 0) <= reach]

    def place(rejected: float | None, accepted: float | None) -> tuple[float, float]:
        return left + (right - left) * (rejected or 0) / reach, height * (1 - (accepted or 0))

    def line(name: str, kind: str, share: Callable[[Setting], float | None]) -> Line:
        points = [place(setting.missed, share(setting)) for setting in shown]
        return Line(name, kind, points, place(current.missed, share(current)))

    lines = [
        line("taught, with the right label", "good", lambda setting: setting.correct),
        line("taught, with a wrong label", "bad", lambda setting: setting.accepted_wrong),
    ]
    if current.untaught_rejected is not None:
        lines.append(line("untaught", "unsure", lambda s: 1 - (s.untaught_rejected or 0)))
    columns = {f"{rate:.0%}": place(rate, 0)[0] for rate in np.linspace(0, reach, 11)}
    grid_lines = {f"{rate:.0%}": place(0, rate)[1] for rate in np.linspace(0, 1, 6)}
    return Acceptance(lines, f"accept_rate {current.accept_rate:g}", columns, grid_lines, height)


def shortened(label: str) -> str:
    """Both ends are kept: long labels often differ only in the last few letters."""
    half = NAME_LENGTH // 2
    return label if len(label) <= NAME_LENGTH else f"{label[:half]}…{label[1 - half :]}"


def _width(text: str, font: float) -> float:
    return len(text) * LETTER_WIDTH * font
