"""The score of a vector under each class, for predicting, for hold-out and for frozen graphs.

    score_t(x) = ‖W·(x − μ_t)‖² − excess_t − ‖R_t·(x − μ_t)‖² − 2·log det g_t

W is the shared layer. It is followed by g_t, which whitens the part of the class's own variation
that can be trusted; R_t holds the rows of that layer. Two affine layers in a row are again
(I + A·V_t·B)/σ. The last two terms cost the most, so only a shortlist of classes gets them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Array
from ...flows.gaussian import stretches
from ...model.state import ClassRecord, Model, Weights
from ...threads import one_core
from .packing import ClassGaussian, Form, SharedCovariance, StoredClass, class_of, shared_of

SHORTLIST = 8
SHORTLIST_MARGIN = 0.5
TRUST = 3.0
TRUST_IMAGES = 0.7  # for each feature: the count at which half of the trust is earned
TRUST_VARIANCE = 0.1


@dataclass(frozen=True)
class Projection:
    """What a class's layer takes off a squared distance: ‖rows·(x − μ)‖², rows at 8 bits."""

    mean: Array  # [d]
    codes: Array  # int8 [r, d]
    scales: Array  # [r]
    at_mean: Array  # [r] codes·μ
    log_det: float

    @classmethod
    def of(cls, rows: Array, mean: Array, log_det: float) -> Self:
        scales = np.maximum(np.abs(rows).max(axis=1), 1e-30) / 127
        codes = np.rint(rows / scales[:, None])
        return cls(mean, codes.astype(np.int8), scales, np.vecdot(codes, mean), log_det)

    def __call__(self, x: Array) -> float:  # [d]
        along = (np.vecdot(self.codes.astype(np.float32), x) - self.at_mean) * self.scales
        return float(along @ along)


@dataclass(frozen=True)
class ClassTables:
    """Unpacked when first needed, so that the first answer waits only for its shortlist."""

    source: StoredClass | ClassGaussian
    shared: SharedCovariance

    def _gaussian(self) -> ClassGaussian:
        source = self.source
        return source.gaussian(self.shared) if isinstance(source, StoredClass) else source

    @cached_property
    @one_core()
    def for_score(self) -> Projection:
        """R_t, such that ‖g_t(W·e)‖² = ‖W·e‖² − ‖R_t·e‖²."""
        gaussian = self._gaussian()
        factor = trusted_factor(gaussian)
        by_precision = self.shared.layer.times_precision(factor)
        rotation, stretch = stretches(factor @ by_precision.T, 1.0)
        rows = rotation / stretch[:, None] @ by_precision
        return Projection.of(rows, gaussian.mean, -float(np.log(stretch).sum()))

    @cached_property
    @one_core()
    def for_distance(self) -> Projection:
        """Of the class's own Gaussian, with nothing of any other class in it."""
        gaussian = self._gaussian()
        layer = gaussian.layer
        return Projection.of(layer.basis * layer.damping[:, None], gaussian.mean, layer.log_det)


def _row_by_row(x: Array, rows: Array) -> Array:  # [n, d], [k, d] -> [n, k]
    # A matrix product would round by the size of the batch, and wake BLAS threads that then spin.
    products: Array = np.vecdot(rows, x[:, None])
    return products


@dataclass(frozen=True)
class Tables:
    """With e = x − centre, the first two terms of every class's score are

    (‖e‖² − ‖damping·basis·e‖²) / variance − weights·e + biases.
    """

    centre: Array  # [d] of the class means; subtracted first, to keep float32 accurate
    basis: Array  # [M, d]
    damping: Array  # [M]
    variance: float
    weights: Array  # [c, d]
    biases: Array  # [c]
    margins: Array  # [c] a guess at the last two terms, for choosing the shortlist
    classes: Sequence[ClassTables]

    def scores(self, x: Array, among: Array) -> Array:  # [n, d], [k] -> [n, k]
        scores = self.shared_scores(x).take(among, axis=1)
        shortlists = (scores - self.margins[among]).argsort(axis=1)[:, :SHORTLIST]
        for vector, row, shortlist in zip(x, scores, shortlists, strict=True):
            own = [self.classes[position].for_score for position in among[shortlist].tolist()]
            row[shortlist] -= [projection(vector) + 2 * projection.log_det for projection in own]
        return scores

    def shared_scores(
        self, x: Array, inner: Callable[[Array, Array], Array] = _row_by_row
    ) -> Array:  # [n, d] -> [n, c]
        e = x - self.centre
        along = inner(e, self.basis) * self.damping
        length = (np.vecdot(e, e) - np.vecdot(along, along)) / self.variance
        scores: Array = length[:, None] - inner(e, self.weights) + self.biases
        return scores

    def distance(self, x: Array, position: int) -> float:
        """The squared distance to the mean, with the class's usual variation mostly taken out."""
        projection = self.classes[position].for_distance
        error = x - projection.mean
        return float(error @ error) - projection(x)


@one_core()
def tables_of(model: Model) -> Tables:
    return tables_with(shared_of(model), model.classes, [])


def tables_with(
    shared: SharedCovariance, records: Sequence[ClassRecord], trials: Sequence[ClassGaussian]
) -> Tables:
    """Stored classes, followed by trial fits of one more class, which together count as one."""
    stored = [class_of(record) for record in records]
    means = np.stack([*(each.stored_mean for each in stored), *(each.mean for each in trials)])
    plain = [each.form is not Form.PACKED for each in stored] + [True] * len(trials)
    means[plain] = shared.whitened(means[plain])
    counts = np.array([each.count for each in stored] + [each.count for each in trials])
    shares = np.array([1.0] * len(stored) + [1 / len(trials) for _ in trials], np.float32)
    classes = [record.weights.decoded(_class_tables, shared) for record in records]
    classes += [ClassTables(trial, shared) for trial in trials]
    return tables_from_means(shared, means, counts, classes, shares)


def tables_from_means(
    shared: SharedCovariance,
    whitened: Array,  # [c, d]
    counts: Array,  # [c]
    classes: Sequence[ClassTables] = (),  # `shared_scores` needs none
    shares: Array | None = None,  # [c] in the statistics over all classes
) -> Tables:
    layer, middle = shared.layer, np.average(whitened, axis=0, weights=shares)
    offsets = whitened - middle
    lengths = np.vecdot(offsets, offsets)
    # A mean of few images is itself off, which makes its class seem further away: small classes
    # would starve beside large ones. A mean far from the others owes more of that to chance, as
    # under a Gaussian prior on the means.
    error = shared.whitened_variance / counts
    between = max(float(np.average(lengths - error, weights=shares)), 0.0)
    excess = error * np.clip(lengths / (between + error + 1e-30), 0.5, 1.5)
    biases = (lengths - excess).astype(np.float32)
    return Tables(
        centre=shared.origin + layer.inverse(middle),
        basis=layer.basis,
        damping=layer.damping,
        variance=layer.sigma**2,
        weights=2 * layer.forward(offsets),
        biases=biases,
        # A class far from the others varies along that way too, so its own layer takes off more.
        margins=SHORTLIST_MARGIN * biases,
        classes=classes,
    )


def trusted_factor(gaussian: ClassGaussian) -> Array:
    """Weak directions and those seen in few images are mostly chance, and count for less."""
    energy = np.vecdot(gaussian.factor, gaussian.factor)[:, None]
    trust = TRUST * gaussian.count / (gaussian.count + TRUST_IMAGES * len(gaussian.mean))
    trust = trust * energy / (energy + TRUST_VARIANCE * gaussian.total_variance + 1e-30)
    factor: Array = gaussian.factor * np.sqrt(trust)
    return factor


def _class_tables(weights: Weights, shared: SharedCovariance) -> ClassTables:
    return ClassTables(weights.decoded(StoredClass.read), shared)
