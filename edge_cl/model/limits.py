"""The limits that every saved model keeps: a plan in which `max_classes` classes fit its budget,
and shapes and ranges that its method can work with."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import BudgetExceeded
from ..extractors.extractor import MAX_DIM
from ..inputs.sizes import format_size
from .file_format import DISTANCES_BYTES, HEADER_BYTES, RECORD_BYTES, file_bytes, planned_bytes
from .history_format import RESERVED_BYTES, encode_history, shortened
from .state import (
    MAX_BUDGET_BYTES,
    MAX_CLASSES,
    MAX_LABEL_BYTES,
    MAX_LOSS,
    Calibration,
    Model,
    Plan,
    Weights,
)

RESERVED_CLASS_BYTES = RECORD_BYTES + MAX_LABEL_BYTES
MAX_LOG_DISTANCE = 30
SHIFT_SHARE = 16  # The shifts of lessons take at most this part of the budget.

Shape = tuple[int, int, int]  # rows, width, bits


class RamUse(NamedTuple):
    """Estimates. The last two are working space, on top of the first."""

    unpacked_bytes: int
    predict_bytes: int
    learn_bytes: int


class Sizing(ABC):
    """What a method says about its sizes. The defaults suit weights stored exactly as planned.

    Shapes are those of one view, with that view's width and plan.
    """

    smallest: Plan
    shared_numbers = 0
    spare_share = 0.0  # of the room, left out of a new plan
    max_scale = 1e5  # A file with a larger quantizer scale is refused.

    @abstractmethod
    def shared_shapes(self, dim: int, plan: Plan) -> list[Shape]: ...

    @abstractmethod
    def class_shapes(self, dim: int, plan: Plan) -> list[Shape]: ...

    def class_numbers(self, views: int) -> int:
        return 0

    @abstractmethod
    def priorities(self, views: Sequence[int], room_bytes: int) -> list[tuple[str, int]]:
        """Fields of the plan and how far to raise each, in the order in which they buy accuracy."""

    @abstractmethod
    def ram(self, model: Model, full: bool) -> RamUse:
        """Now, or with `max_classes` classes."""

    def max_file_bytes(self, model: Model) -> int:
        return full_bytes(self, model.views, model.plan, model.max_classes)

    def compact(self, model: Model) -> Model:
        """Drop what only forgotten classes needed, and fit the budget. Every commit does this."""
        return model if model.classes else replace(model, shared=())

    def with_plan(self, model: Model, plan: Plan) -> Model:
        """For a model with classes, whose budget or `max_classes` has changed to suit `plan`."""
        if (needed := self.max_file_bytes(model)) > model.budget_bytes:
            raise BudgetExceeded(
                f"{model.method} classes keep the size at which they were learned, and "
                f"{model.max_classes} of them need a budget of {needed} bytes"
            )
        return model

    def has_valid_weights(self, model: Model) -> bool:
        def has(weights: Weights, shapes: list[Shape]) -> bool:
            found = [(matrix.rows, matrix.width, matrix.bits) for matrix in weights.matrices]
            return found == shapes and not weights.numbers

        (view,) = model.plan.of_views(model.views)
        return all(has(weights, self.shared_shapes(*view)) for weights in model.shared) and all(
            has(record.weights[0], self.class_shapes(*view)) for record in model.classes
        )


def full_bytes(sizing: Sizing, views: Sequence[int], plan: Plan, classes: int) -> int:
    """The size with `classes` classes packed to the plan, each with the longest label."""
    shared, each, numbers = HEADER_BYTES, RESERVED_CLASS_BYTES, sizing.class_numbers(len(views))
    for view in plan.of_views(views):
        shared += planned_bytes(sizing.shared_shapes(*view), sizing.shared_numbers)
        each += DISTANCES_BYTES + planned_bytes(sizing.class_shapes(*view), numbers)
    return shared + classes * each


def minimum_budget(sizing: Sizing, views: Sequence[int], classes: int) -> int:
    return full_bytes(sizing, views, sizing.smallest, classes)


def budget_for(sizing: Sizing, views: Sequence[int], plan: Plan, classes: int) -> int:
    """The least at which a new model can have this plan, with its spare share."""
    fixed = HEADER_BYTES + classes * RESERVED_CLASS_BYTES
    room = full_bytes(sizing, views, plan, classes) - fixed
    return fixed + math.ceil(room / (1 - sizing.spare_share))


def choose_plan(sizing: Sizing, views: Sequence[int], classes: int, budget_bytes: int) -> Plan:
    minimum = minimum_budget(sizing, views, classes)
    if budget_bytes < minimum:
        empty = minimum_budget(sizing, views, 0)
        most = max(0, (budget_bytes - empty) // ((minimum - empty) // classes))
        raise BudgetExceeded(
            f"{classes} classes of {sum(views)} features need a budget of at least {minimum} bytes "
            f"({format_size(minimum)}); {budget_bytes} bytes hold at most {most}"
        )
    room_bytes = budget_bytes - HEADER_BYTES - classes * RESERVED_CLASS_BYTES
    priorities = sizing.priorities(views, room_bytes)

    def raised(plan: Plan, field: str, limit: int) -> Plan:
        while getattr(plan, field) < limit:
            larger = plan._replace(**{field: getattr(plan, field) + 1})
            if budget_for(sizing, views, larger, classes) > budget_bytes:
                break
            plan = larger
        return plan

    plan = sizing.smallest
    for field, limit in priorities:
        plan = raised(plan, field, limit)
        if getattr(plan, field) < limit:
            break
    limits = dict(priorities)
    for field in ("class_rank", "mean_bits", "shared_rank"):  # These take whatever is left.
        plan = raised(plan, field, limits.get(field, 0))
    return plan


def check_room(sizing: Sizing, model: Model, new_classes: int = 1) -> None:
    wanted = len(model.classes) + new_classes
    if wanted <= model.max_classes:
        return
    same_quality = budget_for(sizing, model.views, model.plan, wanted)
    advice = (
        f", or resize to max_classes={wanted}, which takes a budget of {same_quality} bytes at "
        f"this accuracy and {minimum_budget(sizing, model.views, wanted)} at the least"
    )
    raise BudgetExceeded(
        f"the budget of {model.budget_bytes} bytes is shared among {model.max_classes} classes "
        f"and the model has {len(model.classes)}, so {new_classes} more will not fit. "
        f"Add images to a class, or forget one{advice if wanted <= MAX_CLASSES else ''}"
    )


def fitted(model: Model, sizing: Sizing) -> Model:
    """Inside its budget. Classes give way to the history, but never by more than their plan."""
    unused_bytes = sum(MAX_LABEL_BYTES - len(label.encode()) for label in model.labels)
    packed = full_bytes(sizing, model.views, model.plan, len(model.classes)) - unused_bytes
    spare_bytes, shift_bytes = (
        max(model.budget_bytes - packed, 0),
        model.budget_bytes // SHIFT_SHARE,
    )
    short = shortened(model, RESERVED_BYTES + spare_bytes, min(shift_bytes, spare_bytes // 2))
    compact = sizing.compact(short)
    if short == model:
        return compact
    # Classes of few images take less than their plan, and the history may have that too.
    room_bytes = model.budget_bytes - file_bytes(compact) + len(encode_history(compact))
    pairs = zip(compact.classes, model.classes, strict=True)
    classes = tuple(replace(record, lessons=whole.lessons) for record, whole in pairs)
    whole = replace(
        compact, classes=classes, retired_ids=model.retired_ids, forgotten=model.forgotten
    )
    return shortened(whole, room_bytes, shift_bytes)


def first_fault(model: Model, sizing: Sizing) -> str | None:
    """A right checksum does not make a model sane. Each check may rely on those before it."""
    plan, classes = model.plan, model.classes
    checks: dict[str, Callable[[], bool]] = {
        "feature width": lambda: min(model.views) >= 2 and model.dim <= MAX_DIM,
        "plan": lambda: _is_plannable(model, sizing),
        "budget": lambda: (
            max(file_bytes(model), full_bytes(sizing, model.views, plan, model.max_classes))
            <= model.budget_bytes
            <= MAX_BUDGET_BYTES
        ),
        "class count": lambda: max(len(classes), 1) <= model.max_classes,
        "labels or ids": lambda: (
            len({r.label for r in classes}) == len({r.id for r in classes}) == len(classes)
            and all(r.id < model.next_id for r in classes)
        ),
        "history": lambda: (
            all(
                max(r.lineage.horizon, r.lineage.images) <= r.images
                and all(
                    e.size and r.lineage.horizon < e.clock <= r.images for e in r.lineage.lessons
                )
                for r in classes
                if r.lessons
            )
            and all(run.stop <= model.next_id for run in model.retired_ids.runs)
        ),
        "revision": lambda: model.revision < 2**63,
        "calibration": lambda: _is_sane(model.calibration),
        "image counts or thresholds": lambda: all(
            0 < r.images < 2**31 and abs(d.mean) < MAX_LOG_DISTANCE and 0 < d.deviation < math.inf
            for r in classes
            for d in r.distances
        ),
        "scales": lambda: _has_sane_numbers(model.weights, sizing.max_scale),
        "weights": lambda: sizing.has_valid_weights(model),
    }
    return next((name for name, passes in checks.items() if not passes()), None)


def _is_plannable(model: Model, sizing: Sizing) -> bool:
    """Between the method's smallest plan and the one it makes when bytes are no object."""
    largest = sizing.smallest._asdict()
    for field, limit in sizing.priorities(model.views, MAX_BUDGET_BYTES):
        largest[field] = max(largest[field], limit)
    bounds = zip(sizing.smallest, model.plan, largest.values(), strict=True)
    return all(low <= value <= high for low, value, high in bounds)


def _is_sane(c: Calibration) -> bool:
    return (
        all(0 <= value <= MAX_LOSS for value in (*c.sharpness_losses, c.images, c.field_sharpness))
        and all(1e-3 < spread < 1e3 for spread in (c.spread, c.field_spread))
        and abs(c.log_span_scale) < MAX_LOG_DISTANCE
        and abs(c.field_shift) <= MAX_LOSS
        and 0 <= c.field_span_weight <= 1
    )


def _has_sane_numbers(weights: list[Weights], max_scale: float) -> bool:
    halves = b"".join(m.data[: m.scale_bytes] for part in weights for m in part.matrices)
    scales = (np.frombuffer(halves, "<u2").astype(np.uint32) << 16).view(np.float32)
    return bool(((scales >= 0) & (scales < max_scale)).all()) and all(
        math.isfinite(number) for part in weights for number in part.numbers
    )
