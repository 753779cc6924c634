"""Checks on a model read from a file. A valid checksum does not make its contents sane."""

from collections.abc import Callable

from ..errors import CorruptModel
from ..extractors.extractor import MAX_DIM
from ..model.accounting import full_bytes
from ..model.file_format import file_bytes
from ..model.state import MAX_BUDGET_BYTES, Model
from ..quantization import MAX_BITS, MIN_BITS
from .head import Head

MAX_RANK = 1024
MAX_SCALE = 1e5
MAX_LOG_DISTANCE = 30


def validate(model: Model, method: type[Head]) -> None:
    plan, classes = model.plan, model.classes
    matrices = [m for w in (model.shared, *(r.weights for r in classes)) for m in w.matrices]
    checks: dict[str, Callable[[], bool]] = {
        "feature width": lambda: 2 <= model.dim <= MAX_DIM,
        "plan": lambda: (
            max(plan.shared_rank, plan.class_rank) <= min(MAX_RANK, model.dim)
            and all(a >= b for a, b in zip(plan, method.sizing.smallest, strict=True))
            and all(
                MIN_BITS <= bits <= MAX_BITS
                for bits in (plan.shared_bits, plan.class_bits, plan.mean_bits)
            )
        ),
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
        "image counts or thresholds": lambda: all(
            0 < r.images < 2**31
            and abs(r.reach.log_distance) < MAX_LOG_DISTANCE
            and 0 < r.reach.deviation < MAX_LOG_DISTANCE
            for r in classes
        ),
        "scales": lambda: all(((m.scales >= 0) & (m.scales < MAX_SCALE)).all() for m in matrices),
        "weights": lambda: method.has_valid_weights(model),
    }
    for name, passes in checks.items():
        if not passes():
            raise CorruptModel(f"its checksum is right, but not its {name}")
