"""Results as one HTML page that has no script and loads nothing."""

import base64
import io
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

from ..flows.features import prepare
from ..reports.memory import MemoryReport
from . import charts, tables, text
from .budgets import Comparison
from .markup import Markup, tag
from .projection import on_plane
from .scoring import Evaluation, Seen
from .tables import Table
from .tally import Outcome

START = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="edge-cl">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
"""
THUMBNAIL = (160, 160)
OPEN_ROWS = 20
MISTAKES = {
    Outcome.WRONG: "Accepted as another class",
    Outcome.UNTAUGHT_ACCEPTED: "Never taught, but accepted",
    Outcome.MISSED: "Taught, but rejected",
}


def evaluation_page(
    evaluation: Evaluation, memory: MemoryReport, title: str, failures: Sequence[str] = ()
) -> str:
    cards = (tag("div", tag("b", rate), meaning) for rate, meaning in text.headlines(evaluation))
    return _page(
        title,
        text.evaluation_scope(evaluation),
        [*failures, *evaluation.warnings],
        tag("div", *cards, class_="cards"),
        tag("h2", "Classes, least accurate first"),
        *(_table(make(evaluation)) for make in (tables.by_class, tables.untaught, tables.confused)),
        tag("h2", "Confusion matrix"),
        tag(
            "p",
            "A row is a folder and a column is an answer: blue if right, red if wrong, amber if a "
            "taught image was rejected. Folders never taught are in italics.",
        ),
        tag("div", charts.confusion_matrix(evaluation), class_="scroll"),
        *_mistakes(evaluation),
        *_map(evaluation),
        *_memory(memory),
        *_unreadable(evaluation),
    )


def comparison_page(comparison: Comparison) -> str:
    return _page(
        "Budgets",
        text.comparison_scope(comparison),
        comparison.warnings,
        tag("ul", *(tag("li", finding) for finding in text.findings(comparison))),
        *_curve(comparison),
        tag("h2", "Sizes"),
        _table(tables.sizes(comparison)),
        *_unreadable(comparison),
    )


def _page(title: str, scope: str, warnings: Sequence[str], *body: str) -> str:
    style = Markup(files(__package__).joinpath("page.css").read_text())
    notes = (tag("p", warning, class_="warning") for warning in warnings)
    content = tag("body", tag("h1", title), tag("p", scope), *notes, *body)
    return f"{START}{tag('title', title)}\n{tag('style', style)}\n{content}\n</html>\n"


def _table(table: Table) -> str:
    def written(rows: list[list[str]]) -> Markup:
        header = tag("tr", *(tag("th", name) for name in table.header))
        lines = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
        return tag("div", tag("table", header, *lines), class_="scroll")

    if rest := table.rows[OPEN_ROWS:]:
        more = tag("details", tag("summary", f"{len(rest)} more"), written(rest))
        return tag("div", written(table.rows[:OPEN_ROWS]), more)
    return written(table.rows) if table.rows else ""


def _curve(comparison: Comparison) -> Iterator[str]:
    if comparison.accuracies:
        yield tag("h2", "Accuracy by budget, with 95% intervals")
        yield charts.accuracy_curve(comparison)
        yield _table(tables.accuracies(comparison, bars=False))


def _mistakes(evaluation: Evaluation) -> Iterator[str]:
    yield tag("h2", "Worst mistakes")
    counts = {outcome: n for outcome in MISTAKES if (n := evaluation.total.outcomes[outcome])}
    yield tag("p", "As the extractor saw them." if counts else "There were none.")
    for outcome, count in counts.items():
        worst = evaluation.worst[outcome]
        yield tag("h3", f"{MISTAKES[outcome]}: {len(worst)} of {count:,}")
        yield tag("div", *map(_figure, worst), class_="gallery")


def _figure(seen: Seen) -> Markup:
    answer, picture = seen.answer, ""
    if seen.values.ndim > 1:  # A feature vector has no picture.
        image, jpeg = Image.fromarray(seen.values), io.BytesIO()
        image.thumbnail(THUMBNAIL)
        image.save(jpeg, "JPEG")
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        picture = tag("img", src=source, alt=answer.image)
    caption = tag(
        "figcaption",
        tag("b", tag("bdi", answer.folder)),
        " taken for " if answer.label else ", nearest ",
        tag("b", tag("bdi", answer.nearest)),
        tag("small", f"confidence {answer.confidence:.0%}"),
        tag("small", Path(answer.image).name),
    )
    return tag("figure", picture, caption, title=answer.image)


def _map(evaluation: Evaluation) -> Iterator[str]:
    answers, features = zip(*evaluation.points.items, strict=True)
    points, how = on_plane(prepare(np.stack(features), evaluation.model.root))
    yield tag("h2", "Map of the classes")
    yield tag(
        "p",
        f"{how} of the features of {len(answers):,} images, coloured by folder; grey was never "
        "taught. A ring is a mistake. Point at an image to single its class out.",
    )
    yield charts.class_map(answers, points, evaluation.model.labels)


def _memory(memory: MemoryReport) -> Iterator[str]:
    parts = {
        "header": memory.header_bytes,
        "shared matrices": memory.shared_bytes,
        "classes": memory.class_bytes,
        "left of the budget": memory.budget_bytes - memory.file_bytes,
    }
    totals, _, by_class = str(memory).rpartition("\n\n")
    yield tag("h2", "Memory")
    yield charts.stacked_bar(parts)
    yield tag("pre", totals)
    yield tag("details", tag("summary", "Each class"), tag("pre", by_class))


def _unreadable(result: Evaluation | Comparison) -> Iterator[str]:
    if result.unreadable:
        yield tag("h2", "Unreadable images, left out of every figure")
        yield tag("ul", *(tag("li", lost.error) for lost in result.unreadable))
