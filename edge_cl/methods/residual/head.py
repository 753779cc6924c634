"""The residual method behind the common interface."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Array
from ...flows.moments import Moments
from ...model.state import ClassRecord, Model
from ..head import Fit, Head, HeldOut
from ..material import Material
from . import coding, upkeep
from .coding import Form
from .density import Density
from .ranking import Discount, class_layer, sampling_excess, shortlist
from .shared import Shared
from .sizing import ResidualSizing

DEFAULT_STEPS = 30
LESSON_RANK = 128


class _Unpacked:
    """One class in RAM. Each part is unpacked when it is first needed."""

    def __init__(self, record: ClassRecord, shared: Shared) -> None:
        self.record, self.shared = record, shared

    @cached_property
    def mean(self) -> Array:
        return coding.decode_mean(self.record, self.shared)

    @cached_property
    def white_mean(self) -> Array:
        return self.shared.layer.forward(coding.decode_mean(self.record, self.shared))

    @cached_property
    def ranking(self) -> Discount:
        return Discount.of(class_layer(coding.decode(self.record, self.shared), self.shared))

    @cached_property
    def own(self) -> Discount:
        return Discount.of(coding.decode(self.record, self.shared).layer)


class _FirstPass:
    """Scores from the shared layer alone, for every class at once."""

    def __init__(self, white_means: Array, images: Array, noise: float) -> None:
        self.centre = white_means.mean(axis=0)  # subtracted first, to keep float32 accurate
        self.means = white_means - self.centre  # [classes, d]
        lengths = np.vecdot(self.means, self.means)
        between = max(float(lengths.mean() - noise * (1 / images).mean()), 0.0)
        self.excess = sampling_excess(lengths, images, noise, between)
        self.offsets = (lengths - self.excess).astype(np.float32)

    def __call__(self, white: Array) -> Array:  # [n, d] -> [n, classes]
        z = white - self.centre
        scores: Array = np.vecdot(z, z)[:, None] - 2 * (z @ self.means.T) + self.offsets
        return scores


class ResidualHead(Head):
    sizing = ResidualSizing()
    sample_size = 64

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._shared = Shared.read(model.shared, model.dim)
        self._classes = [_Unpacked(record, self._shared) for record in model.classes]

    def successor(self, model: Model) -> Self:
        head = type(self)(model)
        if model.shared == self.model.shared:
            known = {id(unpacked.record): unpacked for unpacked in self._classes}
            head._shared = self._shared
            head._classes = [known.get(id(r)) or _Unpacked(r, self._shared) for r in model.classes]
        return head

    @classmethod
    def has_valid_weights(cls, model: Model) -> bool:
        if not Shared.is_valid(model.shared, model.dim, model.plan):
            return False
        shared = Shared.read(model.shared, model.dim)
        return all(coding.is_valid(record, shared, model.plan) for record in model.classes)

    @cached_property
    def _first_pass(self) -> _FirstPass:
        means = np.stack([unpacked.white_mean for unpacked in self._classes])
        images = np.array([coding.evidence_of(record) for record in self.model.classes])
        return _FirstPass(means, images, self._shared.white_spread)

    def scores(self, x: Array, among: Array) -> Array:
        white = self._shared.layer.forward(x)
        scores: Array = self._first_pass(white)[:, among]
        for column in shortlist(scores):
            unpacked = self._classes[among[column]]
            discount = unpacked.ranking
            scores[:, column] -= discount(white - unpacked.white_mean) + 2 * discount.log_det
        return scores

    def distance(self, x: Array, position: int) -> float:
        unpacked = self._classes[position]
        error = x - unpacked.mean
        return float(error @ error - unpacked.own(error))

    def learn(self, record: ClassRecord, material: Material, steps: int | None) -> Fit:
        model, plan = self.model, self.model.plan
        lesson = material.moments().principal(LESSON_RANK)
        before = coding.decode(record, self._shared).moments() if record.images else None
        moments = before.merged(lesson).principal(LESSON_RANK) if before else lesson
        steps = DEFAULT_STEPS if steps is None else steps
        density, descent = Density.fit(moments, plan.class_rank, steps)

        shared, record = upkeep.enrolled(self._shared, model, record)
        if coding.is_pooled(record) and not shared.settled:
            if before:  # How far the new images lie from the old ones is scatter too.
                shared = shared.pooled(
                    replace(before, rows=before.rows[:0], scatter=0.0).merged(lesson),
                    material.images,
                    plan,
                )
            else:
                shared = shared.pooled(lesson, material.images * (1 - 1 / material.vectors), plan)
        record = replace(record, images=record.images + material.images)
        record = coding.encode(record, density, Form.FINE if before else Form.DRAFT, shared, plan)
        model = replace(model, shared=shared.weights()).with_class(record)
        held_out = self._hold_out(material, before)
        return Fit(model, descent.loss_before, descent.loss_after, held_out)

    def _hold_out(self, material: Material, before: Moments | None) -> HeldOut:
        """Judge under the shared layer as it is now, which has not seen this lesson."""
        x, rank = material.sample, self.model.plan.class_rank
        distances, own = np.zeros((2, len(x)))
        judged = np.zeros(len(x), bool)
        white = self._shared.layer.forward(x)
        for held, training in material.folds():
            moments = before.merged(training) if before else training
            trial, _ = Density.fit(moments.principal(rank), rank, steps=0)
            distances[held] = trial.distances(x[held])
            layer = class_layer(trial, self._shared)
            errors = white[held] - self._shared.layer.forward(trial.mean)
            own[held] = np.square(layer.forward(errors)).sum(axis=1) - 2 * layer.log_det
            own[held] -= self._shared.white_spread / trial.images
            judged |= held
        real = judged & ~material.varied
        return HeldOut(
            distances[judged], material.varied[judged], self.all_scores(x[real]), own[real]
        )

    def tidied(self, model: Model, favoured_id: int | None = None) -> Model:
        return upkeep.within_budget(upkeep.refreshed(model), favoured_id)

    def adopted(self, model: Model, records: Sequence[ClassRecord]) -> Model:
        return upkeep.adopted(model, records, self._shared)

    def replanned(self, emptied: Model) -> Model:
        return upkeep.replanned(self.model, emptied)
