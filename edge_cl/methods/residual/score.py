"""The score of a vector under each class, for predicting, for hold-out and for frozen graphs.

In one view, with e = x − μ_t:

    score_t(x) = ‖W·e‖² − excess_t − ‖R_t·e‖² − 2·log det g_t

W is the shared layer. It is followed by g_t, which whitens the part of the class's own variation
that can be trusted; R_t holds the rows of that layer. Two affine layers in a row are again
(I + A·V_t·B)/σ. The last two terms cost the most, so only a shortlist of classes gets them.
The views' scores are added with the weights that the shortlisted classes have trained.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...flows.features import split, starts
from ...flows.gaussian import AffineLayer, stretches
from ...model.state import ClassRecord, Model
from ...threads import one_core
from ..training_set import Distances
from .packing import MIN_VARIANCE, ClassGaussian, Shared, StoredClass, means_of, shared_of, views_of

# These have rows in `python -m benchmarks.ablation`. Saved models depend on them.
SHORTLIST = 8
SHORTLIST_MARGIN = 0.5
TRUST = 3.0
TRUST_IMAGES = 0.7  # for each feature: the count at which half of the trust is earned
TRUST_VARIANCE = 0.1


def at_8_bits(rows: Array) -> tuple[Array, Array]:  # [r, d] -> int8 [r, d], scales [r]
    scales = np.maximum(np.abs(rows).max(axis=1), 1e-30) / 127
    return np.rint(rows / scales[:, None]).astype(np.int8), scales


class ClassLayers:
    """R_t of every class in one view, such that ‖g_t(W·e)‖² = ‖W·e‖² − ‖R_t·e‖².

    Each is unpacked when first needed, so that the first answer waits only for its shortlist.
    """

    def __init__(
        self, layer: AffineLayer, gaussian: Callable[[int], ClassGaussian], classes: int, rank: int
    ) -> None:
        self._layer, self._gaussian = layer, gaussian
        self._missing = set(range(classes))
        # Rows of zeros fill every class to the same rank.
        self.codes = np.zeros((classes, rank, layer.basis.shape[1]), np.int8)
        self.scales = np.zeros((classes, rank), np.float32)
        self.at_means = np.zeros((classes, rank), np.float32)  # codes·μ_t
        self.stretches = np.ones((classes, rank), np.float32)
        self.log_dets = np.zeros(classes, np.float32)

    def along(self, x: Array, positions: Array) -> Array:  # [..., d], [k] -> R_t·e [..., k, r]
        if self._missing:
            self.unpack(positions.tolist())
        products = np.vecdot(self.codes[positions].astype(np.float32), x[..., None, None, :])
        along: Array = (products - self.at_means[positions]) * self.scales[positions]
        return along

    def __call__(self, x: Array, positions: Array) -> Array:  # [d], [k] -> [k]
        """What the classes' layers take off their scores."""
        along = self.along(x, positions)
        taken: Array = np.vecdot(along, along) + 2 * self.log_dets[positions]
        return taken

    def unpack(self, positions: Sequence[int]) -> None:
        for position in self._missing.intersection(positions):
            with one_core():
                gaussian = self._gaussian(position)
                factor = trusted_factor(gaussian)
                by_precision = self._layer.times_precision(factor)
                rotation, stretch = stretches(factor @ by_precision.T, 1.0)
                codes, scales = at_8_bits(rotation / stretch[:, None] @ by_precision)
            at = position, slice(len(codes))
            self.codes[at], self.scales[at], self.stretches[at] = codes, scales, stretch
            self.at_means[at] = np.vecdot(codes.astype(np.float32), gaussian.mean)
            self.log_dets[position] = -np.log(stretch).sum()
            self._missing.discard(position)


def trusted_factor(gaussian: ClassGaussian) -> Array:
    """Weak directions and those seen in few images are mostly chance, and count for less."""
    energy = np.vecdot(gaussian.factor, gaussian.factor)[:, None]
    trust = TRUST * gaussian.count / (gaussian.count + TRUST_IMAGES * len(gaussian.mean))
    trust = trust * energy / (energy + TRUST_VARIANCE * gaussian.total_variance + 1e-30)
    factor: Array = gaussian.factor * np.sqrt(trust * math.exp(gaussian.trained.log_gain))
    return factor


def _row_by_row(x: Array, rows: Array) -> Array:  # [n, d], [k, d] -> [n, k]
    # A matrix product would round by the size of the batch, and wake BLAS threads that then spin.
    products: Array = np.vecdot(rows, x[:, None])
    return products


class SharedTables(NamedTuple):
    """With e = x − centre, the first two terms of every class's score in one view are

    (‖e‖² − ‖damping·basis·e‖²) / variance − weights·e + biases.
    """

    centre: Array  # [d] of the class means; subtracted first, to keep float32 accurate
    basis: Array  # [M, d]
    damping: Array  # [M]
    variance: float
    weights: Array  # [c, d]
    biases: Array  # [c]

    @classmethod
    def of(
        cls,
        shared: Shared,
        means: Array,  # [c, d]
        counts: Array,  # [c]
        shares: Array | None = None,  # [c] in the statistics over all classes
    ) -> "SharedTables":
        layer, centre = shared.layer, np.average(means, axis=0, weights=shares)
        weights = layer.times_precision(means - centre)
        lengths = np.vecdot(weights, means - centre)
        # A mean of few images is itself off, which makes its class seem further away: small classes
        # would starve beside large ones. A mean far from the others owes more of that to chance, as
        # under a Gaussian prior on the means.
        error = shared.whitened_variance / counts
        between = max(float(np.average(lengths - error, weights=shares)), 0.0)
        excess = error * np.clip(lengths / (between + error + 1e-30), 0.5, 1.5)
        biases = (lengths - excess).astype(np.float32)
        return cls(centre, layer.basis, layer.damping, layer.sigma**2, 2 * weights, biases)

    def scores(
        self, x: Array, inner: Callable[[Array, Array], Array] = _row_by_row
    ) -> Array:  # [n, d] -> [n, c]
        e = x - self.centre
        along = inner(e, self.basis) * self.damping
        length = (np.vecdot(e, e) - np.vecdot(along, along)) / self.variance
        scores: Array = length[:, None] - inner(e, self.weights) + self.biases
        return scores


@dataclass(frozen=True)
class View:
    shared: Shared
    tables: SharedTables
    layers: ClassLayers
    means: Array  # [c, d]
    gaussian: Callable[[int], ClassGaussian]


# A pooled covariance, as the layer that whitens it and rows [k, d] that are added to it.
Metric = tuple[AffineLayer, Array]


class Neighbourhood(NamedTuple):
    """What gives the `Distances` to one class, for all views side by side."""

    mean: Array  # [d]
    codes: Array  # int8 [r + directions, d]: rows of its own flow, then towards its rivals
    scales: Array  # [r + directions, V]
    directions: int
    view_weights: Array  # [V]


@dataclass(frozen=True)
class Tables:
    widths: tuple[int, ...]
    views: Sequence[View]
    log_weights: Array  # [c, V]
    stored: int  # the classes after these are trial fits of one more class
    metrics: Sequence[Sequence[Metric]] = ()  # for each trial and view: as if it had been pooled
    _neighbourhoods: dict[int, Neighbourhood] = field(default_factory=dict, init=False)

    def scores(self, x: Array, among: Array) -> Array:  # [n, d], [k] -> [n, k]
        by_view = self.shared_scores(x).take(among, axis=1)
        guesses = np.vecdot(by_view, self.usual_weights) - self.margins[among]
        scores = np.empty(guesses.shape, np.float32)
        for row, shortlist in enumerate(guesses.argsort(axis=1)[:, :SHORTLIST]):
            positions = among[shortlist]
            own = zip(self.views, split(x[row], self.widths), strict=True)
            by_view[row, shortlist] -= np.array([v.layers(part, positions) for v, part in own]).T
            scores[row] = np.vecdot(by_view[row], self.view_weights(positions))
        return scores

    def shared_scores(self, x: Array) -> Array:  # [n, d] -> [n, c, V]
        parts = zip(self.views, split(x, self.widths), strict=True)
        return np.stack([view.tables.scores(part) for view, part in parts], axis=-1)

    def view_weights(self, positions: Array) -> Array:  # [k] -> [V]
        """The geometric mean of what these classes have trained. Each saw only its own images."""
        weights: Array = np.exp(self.log_weights[positions].sum(axis=0) / len(positions))
        weights /= weights.sum()
        return weights

    @cached_property
    def usual_weights(self) -> Array:
        """For choosing the shortlist."""
        return self.view_weights(np.arange(min(self.stored + 1, len(self.log_weights))))

    @cached_property
    def margins(self) -> Array:
        """[c], a guess at the last two terms. A class far from the others varies that way too."""
        biases = np.stack([view.tables.biases for view in self.views], axis=-1)
        margins: Array = SHORTLIST_MARGIN * biases @ self.usual_weights
        return margins

    def distances(self, x: Array, position: int) -> Distances:
        mean, codes, scales, directions, view_weights = self.neighbourhood(position)
        e, first = x - mean, starts(self.widths)
        parts = zip(
            split(e, self.widths), split(codes.astype(np.float32), self.widths), strict=True
        )
        along = np.square(np.stack([_row_by_row(*part) for part in parts], axis=-1) * scales)
        rank = len(codes) - directions
        own = np.add.reduceat(e * e, first, axis=-1) - along[:, :rank].sum(axis=1)
        return Distances(own, along[:, rank:].sum(axis=1), directions, view_weights)

    def neighbourhood(self, position: int) -> Neighbourhood:
        if position not in self._neighbourhoods:
            self._neighbourhoods[position] = self._find_neighbourhood(position)
        return self._neighbourhoods[position]

    @one_core()
    def _find_neighbourhood(self, position: int) -> Neighbourhood:
        mean = np.concatenate([view.means[position] for view in self.views])
        order = (self.shared_scores(mean[None])[0, : self.stored] @ self.usual_weights).argsort()
        rivals = order[order != position][:SHORTLIST]
        rank = max(view.layers.codes.shape[1] for view in self.views)
        rows = np.zeros((rank + len(rivals), len(mean)), np.float32)
        metrics = [(view.shared.layer, view.means[:0]) for view in self.views]
        if position >= self.stored:
            metrics = list(self.metrics[position - self.stored])
        for view, part, metric in zip(self.views, split(rows, self.widths), metrics, strict=True):
            gaussian = view.gaussian(position)
            layer = gaussian.layer
            part[: len(layer.basis)] = layer.basis * layer.damping[:, None]
            part[rank:] = _span(metric, view.means[rivals] - view.means[position], gaussian)
        codes, scales = zip(*map(at_8_bits, split(rows, self.widths)), strict=True)
        weights = self.view_weights(np.append(rivals, position))
        return Neighbourhood(mean, np.hstack(codes), np.transpose(scales), len(rivals), weights)


def _span(metric: Metric, offsets: Array, gaussian: ClassGaussian) -> Array:  # [k, d]
    """Rows P, such that ‖P·e‖² measures the whitened e within the span of the offsets.

    They are scaled by what the class's Gaussian expects along them. So the measure means the same
    for tight and for varied classes, and stays the same when the shared layer moves.
    """
    layer, added = metric
    by_added, rows = np.split(layer.times_precision(np.vstack([added, offsets])), [len(added)])
    if len(added):  # the Woodbury identity
        inner = np.eye(len(added), dtype=np.float32) + added @ by_added.T
        rows = rows - np.linalg.solve(inner, added @ rows.T).T @ by_added
    energy, rotation = np.linalg.eigh(offsets @ rows.T)
    floor = 1e-4 * energy.max(initial=0) + MIN_VARIANCE  # for rivals that lie on one line
    rows = rotation.T / np.sqrt(np.maximum(energy, floor))[:, None] @ rows
    seen = np.square(rows @ gaussian.factor.T).sum() / max(gaussian.total_variance, MIN_VARIANCE)
    unseen = np.square(rows).sum() / rows.shape[1]
    span: Array = rows * math.sqrt(len(rows) / (seen + unseen + 1e-30))
    return span


def tables_of(model: Model) -> Tables:
    return tables_with(model, model.classes, [], [])


@one_core()
def tables_with(
    model: Model,
    records: Sequence[ClassRecord],
    trials: Sequence[Sequence[ClassGaussian]],
    metrics: Sequence[Sequence[Metric]],
) -> Tables:
    """Stored classes, followed by trial fits of one more class, which together count as one."""
    stored = [views_of(record) for record in records]
    every: list[Sequence[StoredClass | ClassGaussian]] = [*stored, *trials]
    counts = np.array([views[0].count for views in every])
    shares = np.array([1.0] * len(stored) + [1 / len(trials) for _ in trials], np.float32)

    def view(number: int, shared: Shared) -> View:
        classes, fitted = [each[number] for each in stored], [each[number] for each in trials]
        means = np.vstack([means_of(classes, shared), *(trial.mean for trial in fitted)])

        def gaussian(at: int) -> ClassGaussian:
            if at < len(classes):
                return classes[at].gaussian(shared, means[at])
            return fitted[at - len(classes)]

        rank = max([each.factor.rank for each in classes] + [len(each.factor) for each in fitted])
        layers = ClassLayers(shared.layer, gaussian, len(means), rank)
        return View(shared, SharedTables.of(shared, means, counts, shares), layers, means, gaussian)

    return Tables(
        widths=model.widths,
        views=[view(number, shared) for number, shared in enumerate(shared_of(model))],
        log_weights=np.array([[v.trained.log_weight for v in each] for each in every], np.float32),
        stored=len(stored),
        metrics=metrics,
    )
