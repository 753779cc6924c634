"""Results for a terminal."""

from ..inputs.sizes import format_size
from . import tables
from .budgets import NEGLIGIBLE, Comparison, budget_name
from .scoring import Evaluation
from .tally import interval, percent


def evaluation_text(evaluation: Evaluation) -> str:
    """The totals come last, where a long list of classes leaves them in sight."""
    makers = tables.by_class, tables.untaught, tables.confused, tables.accept_rates
    parts = [table(evaluation) for table in makers]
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
    rates = [
        (total.correct, f"of taught images get the right label (95% interval {interval(total)})"),
        (total.accepted_wrong, "of taught images get a wrong label"),
        (total.missed, 'of taught images are rejected as "none of these"'),
        (total.untaught_rejected, "of untaught images are rejected; the rest get a wrong label"),
    ]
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
        f"The smallest within {100 * NEGLIGIBLE:g} point of the best": (
            comparison.suggested_budget_bytes
        ),
    }
    lines = [f"{name}: {n} bytes ({format_size(n)})" for name, n in budgets.items() if n]
    return lines + [
        f"Within {budget_name(option.budget_bytes)}, create the model with "
        f"{budget_name(option.use_budget_bytes)}: the whole budget gave "
        f"{percent(whole.correct)} right and {percent(whole.accuracy)} nearest right"
        for option in comparison.budgets
        if option.use_budget_bytes and option.use_budget_bytes < option.budget_bytes
        if (whole := option.whole_budget)
    ]
