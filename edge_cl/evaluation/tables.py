"""Results as tables of text, which the terminal and the page both show."""

from typing import NamedTuple

from .budgets import Comparison, Option, budget_name
from .scoring import Evaluation
from .tally import LABEL_RATES, interval, percent

BAR_WIDTH = 20


class Table(NamedTuple):
    """The last column is free text. Labels go there: terminals disagree on their width."""

    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in lines)


def by_class(evaluation: Evaluation) -> Table:
    rates = LABEL_RATES | {"accuracy": "nearest right"}
    rows = [
        [str(row["class_id"]), str(row["images"]), *(percent(row[r]) for r in rates), row["label"]]
        for row in sorted(evaluation.rows(), key=lambda row: row["correct"] or 0)
        if row["class_id"] is not None
    ]
    return Table(["id", "images", *rates.values(), "class"], rows)


def untaught(evaluation: Evaluation) -> Table:
    rows = [
        [str(row["images"]), percent(row["untaught_rejected"]), row["label"]]
        for row in evaluation.rows()
        if row["class_id"] is None
    ]
    return Table(["images", "rejected", "folder never taught"], rows)


def confused(evaluation: Evaluation) -> Table:
    rows = [
        [str(pair.images), str(pair.accepted), f"{pair.folder!r} -> {pair.nearest!r}"]
        for pair in evaluation.confused
    ]
    return Table(["images", "accepted", "confused: true class -> nearest class"], rows)


def accept_rates(evaluation: Evaluation) -> Table:
    rates = LABEL_RATES | {"untaught_rejected": "untaught rejected"}
    rows = [
        [
            *(percent(getattr(setting, rate)) for rate in rates),
            f"{setting.accept_rate:g}" + " (this run)" * setting.current,
        ]
        for setting in evaluation.curve.usual()
    ]
    return Table([*rates.values(), "with accept_rate"], rows)


def sizes(comparison: Comparison) -> Table:
    header = ["budget", "shared", "a class", "could hold", "ranks and bits when full"]
    return Table(header, list(map(_size_row, comparison.budgets)))


def accuracies(comparison: Comparison, bars: bool = True) -> Table:
    rates = LABEL_RATES | {"accuracy": "nearest right"}
    if any(o.measured and o.measured.untaught_images for o in comparison.budgets):
        rates["untaught_rejected"] = "untaught rejected"
    rows = [
        [
            budget_name(option.budget_bytes),
            budget_name(option.use_budget_bytes),
            *(percent(getattr(tally, rate)) for rate in rates),
            ("#" * round(BAR_WIDTH * (tally.correct or 0))).ljust(BAR_WIDTH, ".")
            if bars
            else interval(tally),
        ]
        for option in comparison.budgets
        if (tally := option.measured) and option.use_budget_bytes
    ]
    last = "right, 0 to 100%" if bars else "right, 95% interval"
    return Table(["within", "use", *rates.values(), last], rows)


def _size_row(option: Option) -> list[str]:
    budget, most = budget_name(option.budget_bytes), f"{option.most_classes:,}"
    if (plan := option.plan) is None:
        return [budget, "-", "-", most, "too small"]
    detail = (
        f"shared {plan.shared_rank} at {plan.shared_bits}, "
        f"class {plan.class_rank} at {plan.class_bits}, means at {plan.mean_bits}"
    ) + f", {plan.views} views" * (plan.views > 1)
    return [budget, f"{option.shared_bytes:,} B", f"{option.bytes_per_class:,} B", most, detail]
