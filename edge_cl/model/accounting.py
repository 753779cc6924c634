"""Sharing a budget out, so that `max_classes` classes always fit."""

from typing import Protocol

from ..errors import BudgetExceeded
from ..inputs.labels import MAX_LABEL_BYTES
from ..inputs.sizes import format_size
from .file_format import HEADER_BYTES, RECORD_BYTES
from .state import MAX_CLASSES, Model, Plan

RESERVED_CLASS_BYTES = RECORD_BYTES + MAX_LABEL_BYTES


class Sizing(Protocol):
    """What a method says about its sizes."""

    smallest: Plan

    def shared_bytes(self, dim: int, plan: Plan) -> int: ...

    def class_bytes(self, dim: int, plan: Plan) -> int: ...

    def choose(self, dim: int, classes: int, room_bytes: int) -> Plan:
        """The best plan whose weights fit `room_bytes`, given that the smallest does."""


def full_bytes(sizing: Sizing, dim: int, plan: Plan, classes: int) -> int:
    """The size with `classes` classes packed to the plan, each with the longest label."""
    each = RESERVED_CLASS_BYTES + sizing.class_bytes(dim, plan)
    return HEADER_BYTES + sizing.shared_bytes(dim, plan) + classes * each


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
    return sizing.choose(dim, classes, room_bytes)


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
