"""Sharing a budget out, so that `max_classes` classes always fit."""

from abc import ABC, abstractmethod

from ..errors import BudgetExceeded
from ..inputs.sizes import format_size
from .file_format import HEADER_BYTES, RECORD_BYTES, planned_bytes
from .state import MAX_CLASSES, MAX_LABEL_BYTES, Model, Plan

RESERVED_CLASS_BYTES = RECORD_BYTES + MAX_LABEL_BYTES


Shape = tuple[int, int, int]  # rows, width, bits


class Sizing(ABC):
    """What a method says about its sizes."""

    smallest: Plan
    shared_numbers = 0
    class_numbers = 0

    @abstractmethod
    def shared_shapes(self, dim: int, plan: Plan) -> list[Shape]: ...

    @abstractmethod
    def class_shapes(self, dim: int, plan: Plan) -> list[Shape]: ...

    @abstractmethod
    def priorities(self, dim: int, room_bytes: int) -> list[tuple[str, int]]:
        """Fields of the plan and how far to raise each, in the order in which they buy accuracy."""


def full_bytes(sizing: Sizing, dim: int, plan: Plan, classes: int) -> int:
    """The size with `classes` classes packed to the plan, each with the longest label."""
    shared = planned_bytes(sizing.shared_shapes(dim, plan), sizing.shared_numbers)
    each = planned_bytes(sizing.class_shapes(dim, plan), sizing.class_numbers)
    return HEADER_BYTES + shared + classes * (RESERVED_CLASS_BYTES + each)


def minimum_budget(sizing: Sizing, dim: int, classes: int) -> int:
    return full_bytes(sizing, dim, sizing.smallest, classes)


def choose_plan(sizing: Sizing, dim: int, classes: int, budget_bytes: int) -> Plan:
    minimum = minimum_budget(sizing, dim, classes)
    if budget_bytes < minimum:
        empty = minimum_budget(sizing, dim, 0)
        most = max(0, (budget_bytes - empty) // ((minimum - empty) // classes))
        raise BudgetExceeded(
            f"{classes} classes of {dim} features need a budget of at least {minimum} bytes "
            f"({format_size(minimum)}); {budget_bytes} bytes hold at most {most}"
        )
    room_bytes = budget_bytes - HEADER_BYTES - classes * RESERVED_CLASS_BYTES
    priorities = sizing.priorities(dim, room_bytes)

    def raised(plan: Plan, field: str, limit: int) -> Plan:
        while getattr(plan, field) < limit:
            larger = plan._replace(**{field: getattr(plan, field) + 1})
            if full_bytes(sizing, dim, larger, classes) > budget_bytes:
                break
            plan = larger
        return plan

    plan = sizing.smallest
    for field, limit in priorities:
        plan = raised(plan, field, limit)
        if getattr(plan, field) < limit:
            break
    limits = dict(priorities)
    for field in ("class_rank", "shared_rank"):  # Ranks take whatever is left.
        plan = raised(plan, field, limits.get(field, 0))
    return plan


def check_room(sizing: Sizing, model: Model, new_classes: int = 1) -> None:
    wanted = len(model.classes) + new_classes
    if wanted <= model.max_classes:
        return
    same_quality = full_bytes(sizing, model.dim, model.plan, wanted)
    advice = (
        f", or resize to max_classes={wanted}, which takes a budget of {same_quality} bytes at "
        f"this accuracy and {minimum_budget(sizing, model.dim, wanted)} at the least"
    )
    raise BudgetExceeded(
        f"the budget of {model.budget_bytes} bytes is shared among {model.max_classes} classes "
        f"and the model has {len(model.classes)}, so {new_classes} more will not fit. "
        f"Add images to a class, or forget one{advice if wanted <= MAX_CLASSES else ''}"
    )
