"""Checks on a model that is read or saved. A valid checksum does not make its contents sane."""

import math
from collections.abc import Callable

import numpy as np

from ..errors import CorruptModel
from ..extractors.extractor import MAX_DIM
from ..model.file_format import file_bytes
from ..model.limits import Sizing, full_bytes
from ..model.state import MAX_BUDGET_BYTES, Model, Weights
from .head import Head

MAX_LOG_DISTANCE = 30
MAX_LOSS = 1e9


def validate(model: Model, method: type[Head]) -> None:
    if fault := first_fault(model, method):
        raise CorruptModel(f"its checksum is right, but not its {fault}")


def first_fault(model: Model, method: type[Head]) -> str | None:
    """Each check may rely on those before it."""
    plan, classes = model.plan, model.classes
    weights = [model.shared, *(record.weights for record in classes)]
    checks: dict[str, Callable[[], bool]] = {
        "feature width": lambda: 2 <= model.dim <= MAX_DIM,
        "plan": lambda: _is_plannable(model, method.sizing),
        "budget": lambda: (
            max(file_bytes(model), full_bytes(method.sizing, model.dim, plan, model.max_classes))
            <= model.budget_bytes
            <= MAX_BUDGET_BYTES
        ),
        "class count": lambda: max(len(classes), 1) <= model.max_classes,
        "labels or ids": lambda: (
            len({r.label for r in classes}) == len({r.id for r in classes}) == len(classes)
            and all(r.id < model.next_id for r in classes)
        ),
        "revision": lambda: model.revision < 2**63,
        "calibration": lambda: all(0 <= loss < MAX_LOSS for loss in model.calibration),
        "image counts or thresholds": lambda: all(
            0 < r.images < 2**31
            and abs(r.reach.log_distance) < MAX_LOG_DISTANCE
            and 0 < r.reach.deviation < math.inf
            for r in classes
        ),
        "scales": lambda: _has_sane_numbers(weights, method.max_scale),
        "weights": lambda: method.has_valid_weights(model),
    }
    return next((name for name, passes in checks.items() if not passes()), None)


def _is_plannable(model: Model, sizing: Sizing) -> bool:
    """Between the method's smallest plan and the one it makes when bytes are no object."""
    largest = sizing.smallest._asdict()
    for field, limit in sizing.priorities(model.dim, MAX_BUDGET_BYTES):
        largest[field] = max(largest[field], limit)
    bounds = zip(sizing.smallest, model.plan, largest.values(), strict=True)
    return all(low <= value <= high for low, value, high in bounds)


def _has_sane_numbers(weights: list[Weights], max_scale: float) -> bool:
    halves = b"".join(m.data[: m.scale_bytes] for part in weights for m in part.matrices)
    scales = (np.frombuffer(halves, "<u2").astype(np.uint32) << 16).view(np.float32)
    return bool(((scales >= 0) & (scales < max_scale)).all()) and all(
        math.isfinite(number) for part in weights for number in part.numbers
    )
