"""The residual method behind the common interface."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Array
from ...flows.adam import Descent
from ...flows.gaussian import Moments
from ...model.limits import full_bytes
from ...model.state import ClassRecord, Model, Plan
from ...quantization import MAX_BITS, packed_bytes
from ...threads import one_core
from ..head import Fit, Head, HeldOut, RamUse
from ..training_set import Material
from . import coding, upkeep
from .assignment import soft_assignments
from .coding import Form
from .density import Density
from .ranking import FirstPass, class_rows, discounts
from .shared import Shared
from .sizing import ResidualSizing
from .unpacked import Unpacked, ram_use

DEFAULT_STEPS = 30
LESSON_RANK = 128
MOST_ASSIGNED = 1024
SLIGHT = 0.05


class ResidualHead(Head):
    sizing = ResidualSizing()
    sample_size = 64

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._shared = Shared.read(model.shared, model.dim)
        self._rank = max((coding.rank_of(record) for record in model.classes), default=0)
        self._classes = [Unpacked(record, self._shared, self._rank) for record in model.classes]

    def successor(self, model: Model) -> Self:
        head = type(self)(model)
        if model.shared == self.model.shared:
            known = {id(u.record): u for u in self._classes if head._rank == self._rank}
            head._classes = [
                known.get(id(r)) or Unpacked(r, self._shared, head._rank) for r in model.classes
            ]
        return head

    @classmethod
    def has_valid_weights(cls, model: Model) -> bool:
        if not Shared.is_valid(model.shared, model.dim, model.plan):
            return False
        shared = Shared.read(model.shared, model.dim)
        return all(coding.is_valid(record, shared, model.plan) for record in model.classes)

    @cached_property
    def _evidence(self) -> Array:
        return np.array([coding.evidence_of(record) for record in self.model.classes])

    @cached_property
    @one_core()
    def _first_pass(self) -> FirstPass:
        white = np.stack([unpacked.white_mean for unpacked in self._classes])
        return FirstPass(white, self._evidence, self._shared)

    def scoring_parts(self) -> tuple[FirstPass, list[Unpacked]]:
        """What `scores` and `distance` compute with."""
        return self._first_pass, self._classes

    def scores(self, x: Array, among: Array) -> Array:
        scores = self._first_pass(x).take(among, axis=1)
        if self._rank:
            columns = self._first_pass.shortlist(scores, among)
            layers = [self._classes[among[column]].ranking for column in columns]
            gains = discounts(x, layers) + [2 * layer.log_det for layer in layers]
            scores[:, columns] -= gains
        return scores

    def distance(self, x: Array, position: int) -> float:
        unpacked = self._classes[position]
        error = x - unpacked.mean
        return float(error @ error - discounts(x[None], [unpacked.own])[0, 0])

    def learn(self, record: ClassRecord, material: Material, steps: int | None) -> Fit:
        shared, record = upkeep.enrolled(self._shared, self.model, record)
        before = coding.decode(record, shared).moments() if record.images else None
        record = replace(record, images=record.images + material.images)
        # A new class spends one vector on its mean.
        freedom = material.images * (1 - (not before) / material.vectors)
        shared, record, descent = _absorb(
            shared, record, before, material.moments(), freedom, self.model.plan, steps
        )
        model = replace(self.model, shared=shared.weights()).with_class(record)
        return Fit(model, descent.loss_before, descent.loss_after, self._hold_out(material, before))

    def refined(self, pool: Array) -> Model:
        model, shared = self.model, self._shared
        means = np.stack([unpacked.mean for unpacked in self._classes])
        images = np.array([record.images for record in model.classes])
        assignments = soft_assignments(pool, means, self._evidence, images, shared)
        for record, weights in zip(model.classes, assignments.T, strict=True):
            rows = np.argsort(-weights)[:MOST_ASSIGNED]
            rows = rows[weights[rows] > weights.max() / 50]
            # A packed class is rounded again by any change, so a slight one would be a loss.
            if weights.sum() > SLIGHT * coding.evidence_of(record):
                lesson = Moments.of(pool[rows].astype(np.float32), weights[rows])
                before = coding.decode(record, shared).moments()
                shared, record, _ = _absorb(
                    shared, record, before, lesson, lesson.count, model.plan
                )
                model = model.with_class(record)
        return replace(model, shared=shared.weights())

    def _hold_out(self, material: Material, before: Moments | None) -> HeldOut:
        """Judge under the shared layer as it is now, which has not seen this lesson."""
        x, rank = material.sample, self.model.plan.class_rank
        distances, own = np.zeros((2, len(x)))
        judged = np.zeros(len(x), bool)
        white = self._shared.layer.forward(x)
        for held, training in material.folds(adding=before is not None):
            moments = before.merged(training) if before else training
            trial = Density.solved(moments.principal(rank))
            distances[held] = trial.distances(x[held])
            rows, log_det = class_rows(trial, self._shared)
            errors = white[held] - self._shared.layer.forward(trial.mean)
            along = (x[held] - trial.mean) @ rows.T
            own[held] = np.vecdot(errors, errors) - np.vecdot(along, along) - 2 * log_det
            own[held] -= self._shared.white_spread / trial.images
            judged |= held
        real = judged & ~material.varied
        return HeldOut(
            distances[judged], material.varied[judged], self.all_scores(x[real]), own[real]
        )

    def ram(self, full: bool) -> RamUse:
        model, plan = self.model, self.model.plan
        classes = model.max_classes if full else len(model.classes)
        rank = plan.class_rank if full else self._rank
        shared_rank = plan.shared_rank if full else sum(m.rows for m in self._shared.factor)
        return ram_use(model.dim, classes, rank, shared_rank, self._shared.settled)

    def full_file_bytes(self) -> int:
        loosest = self.model.plan._replace(
            shared_bits=MAX_BITS, class_bits=MAX_BITS, mean_bits=MAX_BITS
        )
        classes, dim = self.model.max_classes, self.model.dim
        second_means = classes * packed_bytes(1, dim, MAX_BITS)
        return min(
            self.model.budget_bytes, full_bytes(self.sizing, dim, loosest, classes) + second_means
        )

    def tidied(self, model: Model, favoured_id: int | None = None) -> Model:
        return upkeep.within_budget(upkeep.refreshed(model), favoured_id)

    def adopted(self, model: Model, records: Sequence[ClassRecord]) -> Model:
        return upkeep.adopted(model, records, self._shared)

    def replanned(self, emptied: Model) -> Model:
        return upkeep.replanned(self.model, emptied)


def _absorb(
    shared: Shared,
    record: ClassRecord,
    before: Moments | None,
    lesson: Moments,
    freedom: float,
    plan: Plan,
    steps: int | None = None,
) -> tuple[Shared, ClassRecord, Descent]:
    """Fit a class to a lesson and to what it remembers, and pool the lesson's scatter."""
    moments = lesson = lesson.principal(LESSON_RANK)
    if before:
        moments = before.merged(lesson).principal(LESSON_RANK)
        # How far the new images lie from the old ones is scatter too.
        lesson = replace(before, rows=before.rows[:0], scatter=0.0).merged(lesson)
    density, descent = Density.fit(
        moments, plan.class_rank, DEFAULT_STEPS if steps is None else steps
    )
    if coding.is_pooled(record) and not shared.settled:
        shared = shared.pooled(lesson, freedom, plan)
    form = Form.FINE if before else Form.DRAFT
    return shared, coding.encode(record, density, form, shared, plan), descent
