"""Results as one HTML page that has no script and loads nothing. Needs the [report] extra."""

import base64
import io
import os
from collections.abc import Sequence

import jinja2
import numpy as np
from PIL import Image

from ..arrays import Array
from ..flows.features import prepare
from ..reports.memory import MemoryReport
from . import charts, tables, text
from .budgets import Comparison
from .projection import project_to_2d
from .scoring import Evaluation
from .tally import Outcome

# Every page begins so. That is how an earlier report is told from other files.
START = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="edge-cl">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
"""
THUMBNAIL = (160, 160)
MISTAKES = {
    Outcome.WRONG: "Accepted as another class",
    Outcome.UNTAUGHT_ACCEPTED: "Never taught, but accepted",
    Outcome.MISSED: "Taught, but rejected",
}


def evaluation_page(
    evaluation: Evaluation, memory: MemoryReport, title: str, failures: Sequence[str] = ()
) -> str:
    answers, features = zip(*evaluation.points.items, strict=True)
    points, projection = project_to_2d(
        prepare(np.stack(features), evaluation.model.root, evaluation.model.widths)
    )
    memory_parts = {
        "header": memory.header_bytes,
        "shared matrices": memory.shared_bytes,
        "classes": memory.class_bytes,
        "left of the budget": memory.budget_bytes - memory.file_bytes,
    }
    memory_totals, _, memory_by_class = str(memory).rpartition("\n\n")
    return _render(
        "evaluation.html",
        title=title,
        scope=text.evaluation_scope(evaluation),
        warnings=[*failures, *evaluation.warnings],
        unreadable=evaluation.unreadable,
        headlines=text.headlines(evaluation),
        curve=charts.acceptance_curve(evaluation.curve) if evaluation.total.taught_images else None,
        accept_rates=tables.accept_rates(evaluation),
        tables=[make(evaluation) for make in (tables.by_class, tables.untaught, tables.confused)],
        matrix=charts.confusion_matrix(evaluation),
        mistakes=[
            (heading, count, evaluation.worst[outcome])
            for outcome, heading in MISTAKES.items()
            if (count := evaluation.total.outcomes[outcome])
        ],
        projection=projection,
        mapped_images=len(answers),
        class_map=charts.class_map(answers, points, evaluation.model.labels),
        memory_bar=charts.stacked_bar(memory_parts),
        memory_totals=memory_totals,
        memory_by_class=memory_by_class,
    )


def comparison_page(comparison: Comparison) -> str:
    return _render(
        "comparison.html",
        title="Budgets",
        scope=text.comparison_scope(comparison),
        warnings=comparison.warnings,
        unreadable=comparison.unreadable,
        findings=text.findings(comparison),
        curve=charts.accuracy_curve(comparison) if comparison.measured else None,
        accuracies=tables.accuracies(comparison, bars=False),
        sizes=tables.sizes(comparison),
    )


def _render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,  # Labels and file names are users' text.
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: f"{value:.5g}" if isinstance(value, float) else value,
    )
    environment.globals |= {"WIDTH": charts.WIDTH, "NONE": charts.NONE}
    environment.filters |= {
        "file_name": os.path.basename,
        "shortened": charts.shortened,
        "thousands": "{:,}".format,
        "thumbnail_url": _thumbnail_url,
    }
    return START + environment.get_template(template).render(values)


def _thumbnail_url(pixels: Array) -> str:
    image, jpeg = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail(THUMBNAIL)
    image.save(jpeg, "JPEG")
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
