"""Results for a terminal."""

from ..inputs.sizes import format_size
from . import tables
from .budgets import NEGLIGIBLE, Comparison
from .scoring import Evaluation
from .tally import RATES, interval, percent


def evaluation_text(evaluation: Evaluation) -> str:
    """The totals come last, where a long list of classes leaves them in sight."""
    parts = [table(evaluation) for table in (tables.by_class, tables.untaught, tables.confused)]
    totals = [evaluation_scope(evaluation)]
    totals += [f"{rate:>7} {meaning}" for rate, meaning in headlines(evaluation)]
    totals += [f"warning: {warning}" for warning in evaluation.warnings]
    return "\n\n".join([*(str(table) for table in parts if table.rows), "\n".join(totals)])


def evaluation_scope(evaluation: Evaluation) -> str:
    total = evaluation.total
    unreadable = f", {len(evaluation.unreadable):,} unreadable" if evaluation.unreadable else ""
    return (
        f"Revision {evaluation.model.revision}, on {total.taught_images:,} taught and "
        f"{total.untaught_images:,} untaught images{unreadable}"
    )


def headlines(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Each rate that was measured, and what it means."""
    total = evaluation.total
    meanings = RATES | {"accuracy": f"{RATES['accuracy']} (95% interval {interval(total)})"}
    rates = [(getattr(total, name), meaning) for name, meaning in meanings.items()]
    return [(percent(rate), meaning) for rate, meaning in rates if rate is not None]


def comparison_text(comparison: Comparison) -> str:
    parts = [table(comparison) for table in (tables.sizes, tables.accuracies)]
    lines = findings(comparison) + [f"warning: {warning}" for warning in comparison.warnings]
    shown = [str(table) for table in parts if table.rows]
    return "\n\n".join([comparison_scope(comparison), *shown, "\n".join(lines)])


def comparison_scope(comparison: Comparison) -> str:
    return (
        f"{comparison.max_classes:,} classes, {comparison.method} on "
        f"{comparison.feature_dim} features; the extractor is counted apart"
    )


def findings(comparison: Comparison) -> list[str]:
    budgets = {
        "The smallest budget": comparison.smallest_budget_bytes,
        "No finer plan beyond": comparison.ample_budget_bytes,
        f"The smallest within {100 * NEGLIGIBLE:g} point of the best accuracy": (
            comparison.suggested_budget_bytes
        ),
    }
    return [f"{name}: {size} bytes ({format_size(size)})" for name, size in budgets.items() if size]
