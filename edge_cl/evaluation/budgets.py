"""What budgets give, before anything is learned."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..inputs.sizes import parse_size
from ..methods import METHODS, plan_for
from ..model.limits import budget_for, full_bytes, minimum_budget
from ..model.state import MAX_BUDGET_BYTES, MAX_CLASSES, Plan
from .samples import Unreadable
from .tally import Tally

NEGLIGIBLE = 0.01  # of a rate


@dataclass
class Option:
    budget_bytes: int
    most_classes: int  # that this budget could hold, at the coarsest plan
    plan: Plan | None = None  # None when the classes do not fit
    shared_bytes: int | None = None  # with the header
    bytes_per_class: int | None = None
    whole_budget: Tally | None = None  # of a model that was given all of this budget
    use_budget_bytes: int | None = None  # of the best model that fits in it
    measured: Tally | None = None  # of that best model

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "plan": self.plan and self.plan._asdict(),
            "whole_budget": self.whole_budget and self.whole_budget.to_dict(),
            "measured": self.measured and self.measured.to_dict(),
        }


@dataclass
class Comparison:
    method: str
    feature_dim: int
    max_classes: int
    smallest_budget_bytes: int
    ample_budget_bytes: int  # the plan is no finer beyond it
    budgets: list[Option] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def measured(self) -> dict[int, Tally]:
        return {option.budget_bytes: option.measured for option in self.budgets if option.measured}

    @property
    def suggested_budget_bytes(self) -> int | None:
        """The smallest that is about as good as the best, which the largest holds."""
        found = self.measured
        enough = (b for b in found if _as_good(found[b], found[max(found)], NEGLIGIBLE))
        return min(enough, default=None)

    def record(self, tallies: Mapping[int, Tally]) -> None:
        """Give each budget the best of the models that fit in it. `tallies` are by budget.

        A budget is a cap, so a smaller model is always a choice, and on few test images it may win.
        """
        best = min(tallies)
        for option in self.budgets:
            if tally := tallies.get(option.budget_bytes):
                best = option.budget_bytes if _as_good(tally, tallies[best]) else best
                option.whole_budget = tally
                option.use_budget_bytes, option.measured = best, tallies[best]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "budgets": [option.to_dict() for option in self.budgets],
            "unreadable": [entry._asdict() for entry in self.unreadable],
            "suggested_budget_bytes": self.suggested_budget_bytes,
        }


def _as_good(tally: Tally, other: Tally, margin: float = 0.0) -> bool:
    """In both its labels and its nearest classes."""
    pairs = (tally.correct, other.correct), (tally.accuracy, other.accuracy)
    return all((own or 0) >= (theirs or 0) - margin for own, theirs in pairs)


def budget_name(size_bytes: int) -> str:
    """Exact, so that it can be typed back: a smallest budget rounded down would not fit."""
    for unit, name in ((2**20, "MiB"), (2**10, "KiB")):
        if size_bytes % unit == 0:
            return f"{size_bytes // unit}{name}"
    return f"{size_bytes}B"


def compare(
    method: str, views: Sequence[int], classes: int, budgets: Sequence[int | str] = ()
) -> Comparison:
    """With no budgets given: the smallest, the ample one, and the powers of two between."""
    *_, finest = plan_for(method, views, MAX_BUDGET_BYTES, classes)
    sizing = METHODS[method].sizing
    least = partial(minimum_budget, sizing, views)
    smallest, ample = least(classes), budget_for(sizing, views, finest, classes)
    between = (2**power for power in range(smallest.bit_length(), ample.bit_length()))
    comparison = Comparison(method, sum(views), classes, smallest, ample)
    for budget in sorted(set(map(parse_size, budgets or [smallest, *between, ample]))):
        option = Option(budget, bisect_right(range(1, MAX_CLASSES + 1), budget, key=least))
        if budget >= smallest:
            *_, option.plan = plan_for(method, views, budget, classes)
            option.shared_bytes = full_bytes(sizing, views, option.plan, 0)
            option.bytes_per_class = full_bytes(sizing, views, option.plan, 1) - option.shared_bytes
        comparison.budgets.append(option)
    return comparison
