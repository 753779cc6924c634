"""The plan for a budget, rounding classes down to it, and the RAM that they take."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...model.file_format import class_bytes, file_bytes
from ...model.limits import RamUse, Shape, Sizing, full_bytes
from ...model.state import ClassRecord, Model, Plan
from ...quantization import MAX_BITS, MIN_BITS, packed_bytes, quantize
from . import fit
from .packing import (
    ClassGaussian,
    Factor,
    Form,
    SharedCovariance,
    StoredClass,
    class_of,
    shared_of,
    with_shared,
)

MAX_SHARED_RANK = 256
MAX_CLASS_RANK = 64
MAX_VARIANCE = 16.0  # far above what unit vectors can reach
OBJECT_BYTES = 4000  # Python's objects for one class
LIBRARY_BYTES = 3_000_000  # BLAS's code and buffers
SKETCH_ROWS = 256


class ResidualSizing(Sizing):
    smallest = Plan(0, MIN_BITS, 0, MIN_BITS, MIN_BITS)
    shared_numbers, class_numbers = 3, 2

    def shared_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return [*Factor.shapes(plan.shared_rank, dim, plan.shared_bits), (1, dim, MAX_BITS)]

    def class_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return [(1, dim, plan.mean_bits), *Factor.shapes(plan.class_rank, dim, plan.class_bits)]

    def priorities(self, dim: int, room_bytes: int) -> list[tuple[str, int]]:
        shared_rank, class_rank = min(dim, MAX_SHARED_RANK), min(dim, MAX_CLASS_RANK)
        rows = room_bytes * 8 / (3 * dim)  # how many of 3 bits the room would hold
        fair_share = int(min(rows / 5, 6 * math.sqrt(rows), shared_rank))
        return [
            ("mean_bits", 3),
            ("shared_rank", fair_share),
            ("class_rank", min(3, class_rank)),
            ("shared_bits", 3),
            ("class_rank", min(12, class_rank)),
            ("mean_bits", 4),
            ("class_rank", min(20, class_rank)),
            ("shared_bits", 4),
            ("class_bits", 3),
            ("mean_bits", 5),
            ("class_rank", class_rank),
            ("shared_rank", shared_rank),
            ("mean_bits", MAX_BITS),
            *[
                (field, bits)
                for bits in (4, 6, MAX_BITS)
                for field in ("class_bits", "shared_bits")
            ],
        ]

    def compact(self, model: Model) -> Model:
        if not model.classes:
            return super().compact(model)
        classes = [class_of(record) for record in model.classes]
        mostly_forgotten = 2 * sum(each.pooled for each in classes) < shared_of(model).classes
        # A packed class would have to be rounded again for a new layer.
        if mostly_forgotten and all(each.form is not Form.PACKED for each in classes):
            model = fit.pool_anew(model)
        return _step_down(model)

    def with_plan(self, model: Model, plan: Plan) -> Model:
        if plan == model.plan:
            return model
        old = shared_of(model)
        new = replace(old, factor=fit.moving_factor(old.factor.values(), plan), centre=None)
        classes = tuple(_requantize(record, old, Form.DRAFT, plan) for record in model.classes)
        return replace(model, plan=plan, shared=new.weights(), classes=classes)

    def has_valid_weights(self, model: Model) -> bool:
        try:
            shared, classes = shared_of(model), [class_of(record) for record in model.classes]
        except ValueError:
            return False
        return _is_valid_shared(shared, model.plan) and all(
            _is_valid_class(stored, shared, model.plan) for stored in classes
        )

    def max_file_bytes(self, model: Model) -> int:
        finest = model.plan._replace(shared_bits=MAX_BITS, class_bits=MAX_BITS, mean_bits=MAX_BITS)
        second_means = model.max_classes * packed_bytes(1, model.dim, MAX_BITS)
        most = full_bytes(self, model.dim, finest, model.max_classes) + second_means
        return min(model.budget_bytes, most)

    def ram(self, model: Model, full: bool) -> RamUse:
        shared, row = shared_of(model), 4 * model.dim
        classes, shared_rank = len(model.classes), shared.factor.rank
        class_rank = max((class_of(record).factor.rank for record in model.classes), default=0)
        if full:
            classes = model.max_classes
            shared_rank, class_rank = model.plan.shared_rank, model.plan.class_rank

        def decomposing(rank: int) -> int:  # LAPACK works on about four float64 squares
            return LIBRARY_BYTES + 32 * rank * rank + 2 * rank * row

        pooling = 0 if shared.settled else min(model.dim, shared_rank + SKETCH_ROWS // 2)
        return RamUse(
            shared_rank * row + classes * (3 * row + 2 * class_rank * model.dim + OBJECT_BYTES),
            decomposing(shared_rank) // 2 + 2 * classes * row,
            decomposing(max(SKETCH_ROWS, pooling)) + 2 * SKETCH_ROWS * row + 3 * classes * row,
        )


def import_classes(model: Model, records: Sequence[ClassRecord], source: Model) -> Model:
    """The source's covariance is pooled, as it knows more of how they vary than their own rows."""
    shared, theirs, degrees = shared_of(model), shared_of(source), 0.0
    for record in records:
        if pooled := fit.may_join(shared, model, record):
            shared = replace(shared, classes=shared.classes + 1)
            degrees += class_of(record).count - 0.5
        record = replace(record, weights=replace(class_of(record), pooled=pooled).weights())
        model = model.with_class(_requantize(record, theirs, Form.DRAFT, model.plan))
    degrees = min(degrees, theirs.degrees_of_freedom)
    rows, trace = theirs.factor.values() * math.sqrt(degrees), theirs.total_variance * degrees
    return with_shared(model, fit.pool(shared, rows, trace, degrees, model.plan))


def _step_down(model: Model) -> Model:
    """Step classes down a form until the file fits; the one taught last goes last."""
    latest = [class_id for class_id, _ in model.recent_lessons[-1:]]
    excess = file_bytes(model) - model.budget_bytes
    while excess > 0:
        unpacked = (r for r in model.classes if class_of(r).form is not Form.PACKED)
        record = min(unpacked, key=lambda r: (r.id in latest, class_of(r).form))
        form, shared = Form(class_of(record).form + 1), shared_of(model)
        if form is Form.PACKED and not shared.settled:
            model = _settle(model)
            excess = file_bytes(model) - model.budget_bytes
        else:
            smaller = _requantize(record, shared, form, model.plan)
            model = model.with_class(smaller)
            excess -= class_bytes(record) - class_bytes(smaller)
    return model


def _settle(model: Model) -> Model:
    """Round the shared factor to the plan, and fix the frame in which classes will be packed."""
    shared, plan = shared_of(model), model.plan
    factor = Factor.of(shared.factor.values(), plan.shared_rank, plan.shared_bits)
    means = np.stack([class_of(record).mean(shared) for record in model.classes])
    centre = quantize(means.mean(axis=0, keepdims=True), MAX_BITS)
    return with_shared(model, replace(shared, factor=factor, centre=centre))


def _requantize(
    record: ClassRecord, shared: SharedCovariance, form: Form, plan: Plan
) -> ClassRecord:
    """Rounding moves a class away from its own images, so their mean distance grows by as much."""
    stored = class_of(record)
    exact = stored.gaussian(shared)
    rounded = StoredClass.of(exact, form, stored.pooled, shared, plan)

    def expected_distance(to: ClassGaussian) -> float:
        errors = np.vstack([exact.mean - to.mean, exact.factor])
        return float(np.square(to.layer.forward(errors)).sum()) * to.layer.sigma**2

    growth = max(expected_distance(rounded.gaussian(shared)) - expected_distance(exact), 0.0)
    distances = replace(record.distances, log_mean=math.log(record.distances.mean + growth))
    return replace(record, weights=rounded.weights(), distances=distances)


def _is_valid_shared(shared: SharedCovariance, plan: Plan) -> bool:
    bits = plan.shared_bits if shared.settled else MAX_BITS
    return (
        _fits(shared.factor, plan.shared_rank, shared.dim, bits)
        and (not shared.centre or (shared.centre.rows, shared.centre.width) == (1, shared.dim))
        and 0 <= shared.total_variance <= MAX_VARIANCE
        and min(shared.degrees_of_freedom, shared.classes) >= 0
    )


def _is_valid_class(stored: StoredClass, shared: SharedCovariance, plan: Plan) -> bool:
    mean, packed = stored.mean_rows, stored.form is Form.PACKED
    bits = plan.class_bits if packed else MAX_BITS
    return (
        (mean.rows, mean.width) == (2 if stored.form is Form.FINE else 1, shared.dim)
        and _fits(stored.factor, plan.class_rank, shared.dim, bits)
        and (not packed or (shared.settled and mean.bits == plan.mean_bits))
        and 0 <= stored.total_variance <= MAX_VARIANCE
        and 1 <= stored.count <= 2**32
    )


def _fits(factor: Factor, rank: int, dim: int, bits: int) -> bool:
    return all(
        part.rows <= rows and part.width == width and part.bits <= most_bits
        for part, (rows, width, most_bits) in zip(
            factor, Factor.shapes(rank, dim, bits), strict=True
        )
    )
