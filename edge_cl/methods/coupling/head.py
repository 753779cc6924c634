"""What the two coupling methods have in common: a class is its mean and one matrix."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...errors import Unsupported
from ...flows.coupling import LAYERS, Coupling
from ...model.state import ClassRecord, Weights
from ...quantization import quantize
from ..head import Fit, Head, HeldOut, RamUse
from ..training_set import Material
from .training import Loss, default_steps, train

HELD_OUT = 64


class Setup(NamedTuple):
    """What is left to train for a new class, once any shared matrices have moved."""

    head: "CouplingHead"
    loss: Loss
    start: Sequence[Array]
    rate: float


class CouplingHead(Head):
    sample_size = 4096  # These flows are not affine, so they need the vectors themselves.
    max_scale = 4.0  # Four layers multiply their weights, and float32 must hold the square.

    @abstractmethod
    def _setup(self, x: Array, steps: int) -> Setup: ...

    @abstractmethod
    def _matrix(self, parameters: Sequence[Array]) -> Array:
        """A class's trained parameters as the matrix that is stored."""

    @abstractmethod
    def _flow(self, matrix: Array) -> Coupling:
        """The flow of a stored matrix, or the flows of a stack of them."""

    @cached_property
    def _means(self) -> Array:  # [classes, 1, d]
        return np.stack([record.weights.matrices[0].values() for record in self.model.classes])

    @cached_property
    def _flows(self) -> Coupling:
        return self._flow(np.stack([r.weights.matrices[1].values() for r in self.model.classes]))

    def scoring_parts(self) -> tuple[Array, Coupling]:
        """What `scores` and `distance` compute with."""
        return self._means, self._flows

    def scores(self, x: Array, among: Array) -> Array:
        images = np.array([[record.images] for record in self.model.classes])
        scores: Array = _score(self._flows, x - self._means, images).T[:, among]
        return scores

    def distance(self, x: Array, position: int) -> float:
        return float(np.square(x - self._means[position]).sum())

    def ram(self, full: bool) -> RamUse:
        model, row = self.model, 4 * self.model.dim
        classes = model.max_classes if full else len(model.classes)
        matrix_rows = sum(rows for rows, _, _ in self.sizing.shared_shapes(model.dim, model.plan))
        matrix_rows = matrix_rows // 2 or LAYERS * model.plan.class_rank
        flows = classes * matrix_rows * row
        sample = 11 * self.sample_size * row  # and the passes over it
        return RamUse(
            flows + classes * row, flows, 3_000_000 + max(sample, 5 * HELD_OUT * classes * row)
        )

    def learn(self, record: ClassRecord, material: Material, steps: int | None) -> Fit:
        if record.images:
            raise Unsupported(
                f"{self.model.method} cannot add images to {record.label!r}: teach it again from "
                'all its images with if_exists="replace" (--replace)'
            )
        plan, sample = self.model.plan, material.sample
        steps = default_steps(len(sample)) if steps is None else steps
        exact_mean = material.moments().mean
        mean = quantize(exact_mean[None], plan.mean_bits)
        x = scaled(sample - exact_mean)
        head, loss, parameters, rate = self._setup(x, steps)

        # A short first run without one fold shows how the class scores on unseen images.
        distances, judged, own = np.zeros(len(x)), np.zeros(len(x), bool), np.zeros(0)
        trial = np.zeros(0, int)
        for held, training in material.folds():
            distances[held] = np.square(sample[held] - training.mean).sum(axis=1)
            judged |= held
            if not len(trial) and not held.all():
                trial = np.flatnonzero(held)[:HELD_OUT]
                short = train(
                    loss, parameters, scaled(sample[~held] - training.mean), steps // 3, rate
                )
                flow = head._flow(head._matrix(short.parameters))
                own = _score(flow, sample[trial] - training.mean, training.count)
        distances += np.square(mean.values() - exact_mean).sum()

        descent = train(loss, parameters, x, steps, rate)
        matrix = quantize(head._matrix(descent.parameters), plan.class_bits)
        record = replace(record, images=material.images, weights=Weights((mean, matrix)))
        rivals = head.all_scores(sample[trial])
        real = ~material.varied[trial]
        held_out = HeldOut(distances[judged], material.varied[judged], rivals[real], own[real])
        return Fit(head.model.with_class(record), descent.loss_before, descent.loss_after, held_out)


def has_shapes(weights: Weights, shapes: Sequence[tuple[int, int, int]]) -> bool:
    return [(m.rows, m.width, m.bits) for m in weights.matrices] == shapes and not weights.numbers


def scaled(errors: Array) -> Array:
    """Unit vectors' errors, brought to about 1 a coordinate."""
    return errors * (2 * math.sqrt(errors.shape[-1]))


def _score(flow: Coupling, errors: Array, images: Array | float) -> Array:
    # A mean of n images is itself off by 1/n of the spread.
    score: Array = np.square(flow.forward(scaled(errors))).sum(axis=-1) / (1 + 1 / images)
    return score
