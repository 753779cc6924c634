"""What the two coupling methods have in common: a class is its mean and one matrix.

They use only the first view of the features, and work on it after `rotated`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...errors import Unsupported
from ...flows.coupling import LAYERS, Coupling
from ...model.limits import RamUse, Sizing
from ...model.state import ClassRecord, Model, Weights
from ...quantization import Quantized, quantize, rotated
from ..interface import Fit
from ..training_set import Distances, HeldOut, TrainingSet, shortfall
from .training import Loss, default_steps, train

SAMPLE_SIZE = 4096  # These flows are not affine, so they need the vectors themselves.
MAX_SCORED = 64  # held-out images of one fold


class StoredClass(NamedTuple):
    mean: Quantized
    matrix: Quantized


def class_of(record: ClassRecord) -> StoredClass:
    return StoredClass(*record.weights[0].matrices)


class CouplingSizing(Sizing):
    max_scale = 4.0  # Four layers multiply their weights, and float32 must hold the square.

    def ram(self, model: Model, full: bool) -> RamUse:
        classes, row = model.max_classes if full else len(model.classes), 4 * model.widths[0]
        shared_rows = sum(rows for rows, _, _ in self.shared_shapes(model.widths[0], model.plan))
        flows = classes * (shared_rows // 2 or LAYERS * model.plan.class_rank) * row
        sample = 11 * SAMPLE_SIZE * row  # and the passes over it
        return RamUse(
            flows + classes * row, flows, 3_000_000 + max(sample, 5 * MAX_SCORED * classes * row)
        )


@dataclass(frozen=True)
class CouplingTables:
    means: Array  # [c, 1, d]
    flows: Coupling  # c of them
    images: Array  # [c, 1]

    def scores(self, x: Array, among: Array) -> Array:
        lengths = np.square(self.flows.forward(scaled(rotated(x) - self.means))).sum(axis=-1)
        # A mean of n images is itself off by 1/n of the variance.
        scores: Array = (lengths / (1 + 1 / self.images)).T[:, among]
        return scores

    def distances(self, x: Array, position: int) -> Distances:
        return _distances(rotated(x) - self.means[position])


def _distances(errors: Array, rounding: float = 0.0) -> Distances:
    own = np.vecdot(errors, errors)[:, None] + rounding
    return Distances(own, np.zeros_like(own), 0, np.ones(1, np.float32))


class Setup(NamedTuple):
    """What is left to train for a new class, once any shared matrices have moved."""

    model: Model
    loss: Loss
    start: Sequence[Array]
    rate: float


@dataclass(frozen=True)
class Architecture:
    """Where the two methods differ."""

    setup: Callable[[Model, Array, int], Setup]  # for centred vectors and a number of steps
    matrix: Callable[[Sequence[Array]], Array]  # a class's parameters as they are stored
    flow: Callable[[Model, Array], Coupling]  # of such a matrix, or of a stack of them

    def tables(self, model: Model) -> CouplingTables:
        classes = [class_of(record) for record in model.classes]
        return CouplingTables(
            np.stack([stored.mean.values() for stored in classes]),
            self.flow(model, np.stack([stored.matrix.values() for stored in classes])),
            np.array([[record.images] for record in model.classes]),
        )

    def learn(self, model: Model, record: ClassRecord, data: TrainingSet, steps: int | None) -> Fit:
        if record.images:
            raise Unsupported(
                f"{model.method} cannot add images to {record.label!r}: teach it again from "
                'all its images with if_exists="replace" (--replace)'
            )
        sample = rotated(np.vstack([data.sample, data.copies]))
        steps = default_steps(len(sample)) if steps is None else steps
        exact_mean = rotated(data.moments()[0].mean)
        mean, x = quantize(exact_mean[None], model.plan.mean_bits), scaled(sample - exact_mean)
        model, loss, start, rate = self.setup(model, x, steps)

        held_out, rivals = None, model.rivals_of(record)
        if folds := data.folds():
            errors = np.vstack([fold.held - fold.training[0].mean for fold in folds])
            distances = _distances(errors, float(np.square(mean.values() - exact_mean).sum()))
            missing = shortfall(data.images, [fold.training[0].count for fold in folds])
            own, unscored = np.full(len(errors), len(rivals)), np.zeros((0, len(rivals) + 1))
            held_out = HeldOut(distances, own, missing, unscored)
        if held_out and rivals:
            # Training is slow, so only the first fold is scored, after a short run without it.
            held, used, (moments,) = folds[0]
            centre = rotated(moments.mean)
            short = train(loss, start, scaled(sample[: len(used)][used] - centre), steps // 3, rate)
            flow = self.flow(model, self.matrix(short.parameters)[None])
            trial = CouplingTables(centre[None, None], flow, np.array([[moments.count]]))
            both = self.tables(replace(model, classes=rivals)), trial
            scores = np.hstack([t.scores(held[:MAX_SCORED], np.arange(len(t.means))) for t in both])
            nearest = np.resize(scores.argmin(axis=1), len(errors))  # This fold stands for all.
            held_out = held_out._replace(nearest=nearest, scores=scores)

        descent = train(loss, start, x, steps, rate)
        matrix = quantize(self.matrix(descent.parameters), model.plan.class_bits)
        record = replace(record, images=data.images, weights=(Weights((mean, matrix)),))
        return Fit(model.with_class(record), descent.loss_before, descent.loss_after, held_out)


def scaled(errors: Array) -> Array:
    """Unit vectors' errors, brought to about 1 a coordinate."""
    return errors * (2 * math.sqrt(errors.shape[-1]))
