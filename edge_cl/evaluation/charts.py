"""The pages' figures, as inline SVG."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.sizes import format_size
from .budgets import Comparison, budget_name
from .markup import Markup, tag
from .scoring import Evaluation
from .tally import Answer, Outcome, percent

WIDTH = 1000
NONE = "none of these"
NAME_LENGTH = 20
LETTER_WIDTH = 0.62  # in units of the font's size
GOLDEN_ANGLE = 137.5  # Hues this far apart take longest to repeat.


class Box(NamedTuple):
    x: float  # of the centre
    y: float
    width: float
    height: float

    def overlaps(self, other: "Box") -> bool:
        across = 2 * abs(self.x - other.x) < self.width + other.width
        return across and abs(self.y - other.y) < self.height


def confusion_matrix(evaluation: Evaluation) -> Markup:
    """A row for each folder, and a column for each answer of `predict`."""
    labels, folders = evaluation.model.labels, evaluation.folders
    columns = {label: column for column, label in enumerate([*labels, None])}
    rows = sorted(folders, key=lambda folder: columns.get(folder, len(labels)))
    cell = min(max(0.85 * WIDTH // len(columns), 9), 44)
    font = min(cell - 1, 13)
    margin = _width(max((_short(name) for name in [*labels, *rows, NONE]), key=len), font) + 12

    names, marks = [], []
    for label, column in columns.items():
        place = f"translate({(column + 0.5) * cell} -6) rotate(-90)"
        names.append(_name(label or NONE, label in labels, transform=place))
    for row, folder in enumerate(rows):
        y, tally = row * cell, folders[folder]
        names.append(_name(folder, folder in columns, x=-6, y=y + cell / 2, text_anchor="end"))
        for label, count in tally.labels.items():
            x, share = columns[label] * cell, count / tally.images
            wanted = label == (folder if folder in columns else None)
            kind = "good" if wanted else "bad" if label else "unsure"
            opacity = 0.12 + 0.68 * math.sqrt(share)
            parts = [
                tag("title", f"{folder!r} as {repr(label) if label else NONE}: {count}"),
                tag("rect", x=x, y=y, width=cell, height=cell, class_=kind, opacity=opacity),
            ]
            if cell >= _width(str(count), font) + 8:
                centre = {"x": x + cell / 2, "y": y + cell / 2}
                parts.append(tag("text", str(count), text_anchor="middle", **centre))
            marks.append(tag("g", *parts))
    width, height = len(columns) * cell, len(rows) * cell
    lines = [f"M{at * cell} 0V{height}" for at in range(len(columns) + 1)]
    lines += [f"M0 {at * cell}H{width}" for at in range(len(rows) + 1)]
    grid = tag("path", d="".join(lines), class_="grid")
    box = (-margin, -margin, margin + width + 1, margin + height + 1)
    return _svg("Confusion matrix", box, font, grid, *marks, *names, class_="matrix")


def class_map(answers: Sequence[Answer], points: Array, labels: Sequence[str]) -> Markup:
    """`points` [n, 2] are from 0 to 1."""
    height, edge = 0.7 * WIDTH, 70
    points = points * (WIDTH - 2 * edge, height - edge) + (edge, edge / 2)
    members = defaultdict(list)
    for index, answer in enumerate(answers):
        members[answer.folder].append(index)
    radius, font = (5, 14) if len(answers) < 500 else (3, 10)

    groups, names = [], []
    taken: list[Box] = []
    for number, (folder, indices) in enumerate(members.items()):
        dots = [_dot(answers[index], points[index], radius) for index in indices]
        colour = f"hsl({number * GOLDEN_ANGLE % 360:.0f} 65% 48%)" if folder in labels else "#999"
        groups.append(tag("g", *dots, color=colour, class_="cluster"))
        # The middle of a class that is split in two may be empty, so take its densest point.
        own = points[indices]
        x, y = own[np.sqrt(np.linalg.norm(own[:, None] - own, axis=2)).sum(axis=1).argmin()]
        taken.append(box := _free_place(Box(x, y, _width(_short(folder), font), font + 1), taken))
        name = _name(folder, folder in labels, x=box.x, y=box.y, text_anchor="middle")
        names.append(tag("g", name, color=colour))
    return _svg("Map of the classes", (0, 0, WIDTH, height), font, *groups, *names, class_="map")


def stacked_bar(parts: dict[str, int]) -> Markup:
    """Sizes in bytes, by name. The last is drawn as empty."""
    x, total, marks = 0.0, sum(parts.values()), []
    for number, (name, size) in enumerate(parts.items()):
        width, key = WIDTH * size / total, WIDTH * number / len(parts)
        colour = "#8884" if number == len(parts) - 1 else f"hsl({215 + 70 * number} 55% 55%)"
        marks += [
            tag("rect", x=x, width=width, height=30, fill=colour),
            tag("rect", x=key, y=43, width=14, height=14, fill=colour),
            tag("text", f"{name} {format_size(size)}", x=key + 20, y=50),
        ]
        x += width
    return _svg("Memory", (0, 0, WIDTH, 62), 14, *marks)


def accuracy_curve(comparison: Comparison) -> Markup:
    """Accuracy and its interval, over budgets on a logarithmic axis."""
    accuracies, height, left = comparison.accuracies, 340, 90
    intervals = [
        option.measured.accuracy_interval or (0, 1)
        for option in comparison.budgets
        if option.measured
    ]
    ends = [20 * end for interval in intervals for end in interval]  # The axis steps by 5 points.
    low, high = math.floor(min(ends)), math.ceil(max(ends))
    logs = np.log(list(accuracies))
    xs = np.interp(logs, (logs[0] - 0.2, logs[-1] + 0.2), (left, WIDTH - 20))

    def y_of(rate: float) -> float:
        return height * (high - 20 * rate) / (high - low)

    marks = []
    for rate in np.arange(low, high + 1) / 20:
        marks.append(tag("path", d=f"M{left - 20} {y_of(rate)}H{WIDTH}", class_="grid"))
        marks.append(tag("text", f"{rate:.0%}", x=left - 30, y=y_of(rate), text_anchor="end"))
    line = " ".join(f"{x},{y_of(rate)}" for x, rate in zip(xs, accuracies.values(), strict=True))
    marks.append(tag("polyline", points=line, class_="curve"))
    free_from = 0.0
    for x, (budget, rate), (bottom, top) in zip(xs, accuracies.items(), intervals, strict=True):
        name = budget_name(budget)
        hint = tag("title", f"{name}: {percent(rate)}")
        marks.append(tag("path", d=f"M{x} {y_of(bottom)}V{y_of(top)}", class_="curve", opacity=0.4))
        marks.append(tag("circle", hint, cx=x, cy=y_of(rate), r=5, class_="good"))
        half = _width(name, 13) / 2
        crowded = x - half < free_from
        free_from = free_from if crowded else x + half
        marks.append(tag("text", name, x=x, y=height + 20 + 18 * crowded, text_anchor="middle"))
    return _svg("Accuracy by budget", (0, -15, WIDTH, height + 65), 13, *marks)


def _free_place(box: Box, taken: Sequence[Box]) -> Box:
    """Moved up or down a few lines at most, so that names do not cover each other."""
    places = [box._replace(y=box.y + lines * box.height) for lines in (-1, 0, 1, -2, 2, -3, 3)]
    return min(places, key=lambda place: sum(map(place.overlaps, taken)))


def _dot(answer: Answer, point: Array, radius: int) -> Markup:
    x, y = point
    hint = tag("title", f"{answer.image}: {answer.label or NONE}")
    sound = answer.outcome in (Outcome.RIGHT, Outcome.UNTAUGHT_REJECTED)
    return tag("circle", hint, cx=x, cy=y, r=radius, class_="dot" if sound else "ring")


def _name(label: str, taught: bool, **place: str | float) -> Markup:
    return tag("text", _short(label), tag("title", label), class_="" if taught else "none", **place)


def _short(label: str) -> str:
    """Both ends are kept: long labels often differ only in the last few letters."""
    half = NAME_LENGTH // 2
    return label if len(label) <= NAME_LENGTH else f"{label[:half]}…{label[1 - half :]}"


def _width(text: str, font: float) -> float:
    return len(text) * LETTER_WIDTH * font


def _svg(title: str, box: Sequence[float], font: float, *marks: str, class_: str = "") -> Markup:
    view = " ".join(f"{number:.0f}" for number in box)
    look: dict[str, str | float] = {"viewBox": view, "width": box[2], "font_size": font}
    return tag("svg", *marks, role="img", aria_label=title, class_=class_, **look)
