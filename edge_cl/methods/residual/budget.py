"""The plan for a budget, rounding classes down to it, and the RAM that they take."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...model.file_format import file_bytes
from ...model.limits import RamUse, Shape, Sizing, full_bytes
from ...model.state import ClassRecord, Model, Plan
from ...quantization import MAX_BITS, MIN_BITS, packed_bytes, quantize, rotated
from .fit import moments_of, pool, with_late_share
from .packing import (
    ClassGaussian,
    Covariance,
    Factor,
    Form,
    Frame,
    Shared,
    StoredClass,
    means_of,
    plans_of,
    shared_of,
    views_of,
    with_shared,
    with_views,
)
from .score import SHORTLIST

MAX_SHARED_RANK = 256
MAX_CLASS_RANK = 64
MAX_VARIANCE = 16.0  # far above what unit vectors can reach
MAX_LOG = 30  # of a gain or a view's weight
OBJECT_BYTES = 4000  # Python's objects for one view of a class
LIBRARY_BYTES = 3_000_000  # BLAS's code and buffers
LESSON_ROWS = 400  # a lesson's sample and its sketch


class ResidualSizing(Sizing):
    smallest = Plan(0, MIN_BITS, 0, MIN_BITS, MIN_BITS)
    shared_numbers = 6
    spare_share = 0.02  # for the moving covariance of a full model

    def class_numbers(self, views: int) -> int:
        return 3 if views == 1 else 4

    def shared_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        settled = Factor.shapes(plan.shared_rank, dim, plan.shared_bits)
        return [*Factor.shapes(0, dim, MIN_BITS), *settled, (1, dim, MAX_BITS)]

    def class_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return [(1, dim, plan.mean_bits), *Factor.shapes(plan.class_rank, dim, plan.class_bits)]

    def priorities(self, views: Sequence[int], room_bytes: int) -> list[tuple[str, int]]:
        """The order is that in which each step gained most on training splits."""
        shared_rank, class_rank = min(views[0], MAX_SHARED_RANK), min(views[0], MAX_CLASS_RANK)
        rows = room_bytes * 8 / (3 * sum(views))  # how many of 3 bits the room would hold
        fair_share = int(min(rows / 5, 6 * math.sqrt(rows / len(views)), shared_rank))
        return [
            ("shared_rank", int(min(room_bytes / views[0], 48, shared_rank))),
            ("views", len(views)),
            ("shared_rank", fair_share),
            ("class_rank", min(3, class_rank)),
            ("mean_bits", 3),
            ("shared_bits", 3),
            ("mean_bits", 4),
            ("class_rank", min(8, class_rank)),
            ("mean_bits", 5),
            ("class_rank", min(20, class_rank)),
            ("shared_bits", 4),
            ("class_bits", 3),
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
        return with_late_share(_step_down(_without_forgotten(model)))

    def with_plan(self, model: Model, plan: Plan) -> Model:
        if plan == model.plan:
            return model
        old, new = shared_of(model), replace(model, plan=plan)
        views = [
            Shared(_as_moving(shared, plan), len(model.classes))
            for shared, plan in zip(old, plans_of(new), strict=False)
        ]
        classes = tuple(as_draft(record, old, new, late=False) for record in model.classes)
        return with_shared(replace(new, classes=classes), views)

    def has_valid_weights(self, model: Model) -> bool:
        try:
            shared, classes = shared_of(model), [views_of(record) for record in model.classes]
        except ValueError:
            return False
        views = model.plan.of_views(model.views)
        return (
            len({bool(each.frame) for each in shared}) == 1
            and all(_is_valid_shared(each, *view) for each, view in zip(shared, views, strict=True))
            and all(
                stored.form is of_class[0].form and _is_valid_class(stored, each, *view)
                for of_class in classes
                for stored, each, view in zip(of_class, shared, views, strict=True)
            )
        )

    def max_file_bytes(self, model: Model) -> int:
        finest = model.plan._replace(shared_bits=MAX_BITS, class_bits=MAX_BITS, mean_bits=MAX_BITS)
        rows = model.max_classes + model.plan.shared_rank  # second means, and a moving covariance
        more = sum(packed_bytes(rows, width, MAX_BITS) for width in model.widths)
        return min(
            model.budget_bytes, full_bytes(self, model.views, finest, model.max_classes) + more
        )

    def ram(self, model: Model, full: bool) -> RamUse:
        row, first = 4 * sum(model.widths), shared_of(model)[0]
        classes = len(model.classes)
        shared_rank = first.moving.factor.rank
        shared_rank += first.frame.covariance.factor.rank if first.frame else 0
        class_rank = max((views_of(record)[0].factor.rank for record in model.classes), default=0)
        if full:
            classes = model.max_classes
            shared_rank, class_rank = model.plan.shared_rank, model.plan.class_rank

        def decomposing(rank: int) -> int:  # LAPACK works on about four float64 squares
            return LIBRARY_BYTES + 32 * rank * rank + 2 * rank * 4 * model.widths[0]

        rows_at_8_bits = (2 * class_rank + SHORTLIST) * row // 4
        each = 3 * row + rows_at_8_bits + len(model.widths) * OBJECT_BYTES
        return RamUse(
            shared_rank * row + classes * each,
            decomposing(shared_rank) // 2 + 2 * classes * row,
            decomposing(LESSON_ROWS) + (5 * LESSON_ROWS + 2 * shared_rank + 3 * classes) * row,
        )


def _without_forgotten(model: Model) -> Model:
    """Pool the moving covariance again from its present classes, once most have been forgotten.

    Otherwise learning and forgetting over and over would wash the lasting classes out of it.
    """
    views = shared_of(model)
    present = [of for of in map(views_of, model.classes) if of[0].late or not views[0].frame]
    if 2 * len(present) >= views[0].classes or (present and not model.plan.class_rank):
        return model

    def pooled_again(at: int, shared: Shared, plan: Plan) -> Shared:
        moving = Covariance.empty(model.widths[at])
        for moments in (moments_of(of[at].gaussian(shared)) for of in present):
            moving = pool(moving, moments.rows, moments.scatter, max(moments.count - 1, 0.5), plan)
        return replace(shared, moving=moving, classes=len(present))

    return with_shared(model, list(map(pooled_again, range(len(views)), views, plans_of(model))))


def _step_down(model: Model) -> Model:
    """Step classes down a form until the file fits. The one taught last goes last.

    The moving covariance gives up half of its rows before a late class is packed, because the frame
    may not suit that class. It gives up the others when all classes are packed.
    """
    latest = [class_id for class_id, _ in model.recent_lessons[-1:]]
    while (excess := file_bytes(model) - model.budget_bytes) > 0:
        views = shared_of(model)
        forms = {r.id: views_of(r)[0].form for r in model.classes}
        unpacked = [r for r in model.classes if forms[r.id] is not Form.PACKED]
        record = min(unpacked, key=lambda r: (r.id in latest, forms[r.id]), default=None)
        packing = record is not None and forms[record.id] is Form.DRAFT
        rank, half = views[0].moving.factor.rank, model.plan.shared_rank // 2
        if packing and not views[0].frame:
            model = _settle(model)
        elif record is None or (packing and views_of(record)[0].late and rank > half):
            model = with_shared(model, _cut(views, excess, half / rank if record else 0.0))
        else:
            model = model.with_class(_requantize(record, views, Form(forms[record.id] + 1), model))
    return model


def _settle(model: Model) -> Model:
    """Round the moving covariance to the plan. It becomes the frame, and a new one starts."""

    def settled(at: int, shared: Shared, plan: Plan) -> Shared:
        factor = Factor.of(shared.moving.factor.values(), plan.shared_rank, plan.shared_bits)
        means = means_of([views_of(record)[at] for record in model.classes], shared)
        centre = quantize(rotated(means.mean(axis=0, keepdims=True)), MAX_BITS)
        frame = Frame(replace(shared.moving, factor=factor), centre)
        return Shared(Covariance.empty(model.widths[at]), frame=frame)

    numbers = range(len(model.widths))
    return with_shared(model, list(map(settled, numbers, shared_of(model), plans_of(model))))


def _cut(views: Sequence[Shared], excess_bytes: int, least_share: float) -> list[Shared]:
    """With the last rows of each moving covariance dropped."""
    size = sum(len(part.data) for shared in views for part in shared.moving.factor)
    kept = max(1 - excess_bytes / size, least_share)

    def cut(moving: Covariance) -> Covariance:
        rank, bits = int(kept * moving.factor.rank), moving.factor.bottom.bits
        return replace(moving, factor=Factor.of(moving.factor.values(), rank, bits))

    return [replace(shared, moving=cut(shared.moving)) for shared in views]


def _as_moving(shared: Shared, plan: Plan) -> Covariance:
    nothing = Covariance.empty(shared.layer.basis.shape[1])
    degrees = shared.degrees_of_freedom
    rows, trace = shared.layer.basis * math.sqrt(degrees), shared.total_variance * degrees
    return pool(nothing, rows, trace, degrees, plan)


def as_draft(
    record: ClassRecord, source: Sequence[Shared], model: Model, late: bool
) -> ClassRecord:
    """For another plan or another frame, in which it will be rounded anew."""
    record = _requantize(record, source, Form.DRAFT, model)
    return with_views(
        record, [replace(view, late=late, rounded=False) for view in views_of(record)]
    )


def _requantize(
    record: ClassRecord, views: Sequence[Shared], form: Form, model: Model
) -> ClassRecord:
    """Rounding moves a class away from its own images, so their mean distance grows by as much.

    A class that was packed before has that allowance already.
    """
    rounded, distances = [], []
    parts = zip(views_of(record), record.distances, views, plans_of(model), strict=False)
    for old, stats, shared, plan in parts:
        exact = old.gaussian(shared)
        new = StoredClass.of(exact, form, plan, shared.frame)
        rounded.append(replace(new, late=old.late, rounded=old.rounded or form is Form.PACKED))
        if not old.rounded or new.factor.rank < old.factor.rank:
            growth = _mean_distance(exact, new.gaussian(shared)) - _mean_distance(exact, exact)
            stats = replace(stats, mean=math.log(math.exp(stats.mean) + max(growth, 0.0)))
        distances.append(stats)
    return replace(with_views(record, rounded), distances=tuple(distances))


def _mean_distance(of: ClassGaussian, to: ClassGaussian) -> float:
    errors = np.vstack([of.mean - to.mean, of.factor])
    return float(np.square(to.layer.forward(errors)).sum()) * to.layer.sigma**2


def _is_valid_shared(shared: Shared, dim: int, plan: Plan) -> bool:
    def is_valid(covariance: Covariance, bits: int) -> bool:
        return (
            _fits(covariance.factor, plan.shared_rank, dim, bits)
            and 0 <= covariance.total_variance <= MAX_VARIANCE
            and covariance.degrees_of_freedom >= 0
        )

    frame = shared.frame
    return (
        is_valid(shared.moving, MAX_BITS)
        and (not frame or is_valid(frame.covariance, plan.shared_bits))
        and (not frame or (frame.centre.rows, frame.centre.width) == (1, dim))
        and shared.classes >= 0
        and 0 <= shared.late_share <= 1
    )


def _is_valid_class(stored: StoredClass, shared: Shared, dim: int, plan: Plan) -> bool:
    mean, packed = stored.mean_rows, stored.form is Form.PACKED
    return (
        (mean.rows, mean.width) == (2 if stored.form is Form.FINE else 1, dim)
        and _fits(stored.factor, plan.class_rank, dim, plan.class_bits if packed else MAX_BITS)
        and (not packed or (bool(shared.frame) and mean.bits == plan.mean_bits))
        and 0 <= stored.total_variance <= MAX_VARIANCE
        and 1 <= stored.count <= 2**32
        and max(map(abs, stored.trained)) < MAX_LOG
    )


def _fits(factor: Factor, rank: int, dim: int, bits: int) -> bool:
    return all(
        part.rows <= rows and part.width == width and part.bits <= most_bits
        for part, (rows, width, most_bits) in zip(
            factor, Factor.shapes(rank, dim, bits), strict=True
        )
    )
