"""Scoring classes against each other.

Class t is ranked by the flow g_t(W(x − μ_t)), where W is the shared layer and g_t whitens the
part of the class's own variation that can be trusted. Two affine layers in a row are again
(I + A·V_t·B)/σ, with A and B extended by the class's own rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...flows.gaussian import stretches
from .density import Density
from .shared import Shared

SHORTLIST, BATCH_SHORTLIST = 8, 12
ALLOWANCE = 0.5
TRUST = 3.0
TRUST_IMAGES = 0.7  # for each feature: the count at which half of the trust is earned
TRUST_VARIANCE = 0.1


def trusted_factor(density: Density) -> Array:
    """Weak directions and those seen in few images are mostly chance, and count for less."""
    energy = np.vecdot(density.factor, density.factor)[:, None]
    trust = TRUST * density.images / (density.images + TRUST_IMAGES * len(density.mean))
    trust = trust * energy / (energy + TRUST_VARIANCE * density.spread + 1e-30)
    factor: Array = density.factor * np.sqrt(trust)
    return factor


def class_rows(density: Density, shared: Shared) -> tuple[Array, float]:
    """Rows such that ‖g_t(W·e)‖² = ‖W·e‖² − ‖rows·e‖², and the log-determinant of g_t."""
    factor = trusted_factor(density)
    pulled = shared.pull(factor)
    rotation, stretch = stretches(factor @ pulled.T, 1.0)
    return rotation / stretch[:, None] @ pulled, -float(np.log(stretch).sum())


def project(x: Array, rows: Array) -> Array:  # [n, d], [k, d] -> [n, k]
    # For one vector, row by row: a matrix product would wake BLAS threads, which then spin.
    along: Array = np.vecdot(rows, x[:, None]) if len(x) == 1 else x @ rows.T
    return along


@dataclass(frozen=True)
class Discount:
    """What a class's layer takes off a squared distance: ‖rows·(x − μ)‖², rows at 8 bits."""

    codes: Array  # int8 [r, d]
    numbers: Array  # [2, r] each row's scale, and its codes times μ
    log_det: float

    @classmethod
    def of(cls, rows: Array, mean: Array, log_det: float = 0.0) -> "Discount":
        scales = np.maximum(np.abs(rows).max(axis=1), 1e-30) / 127
        codes = np.rint(rows / scales[:, None])
        return cls(codes.astype(np.int8), np.stack([scales, np.vecdot(codes, mean)]), log_det)


def discounts(x: Array, classes: Sequence[Discount]) -> Array:  # [n, d] -> [n, classes]
    """All in one product. The classes must have the same rank."""
    scales, at_means = np.concatenate([each.numbers for each in classes], axis=1)
    codes = np.concatenate([each.codes for each in classes], dtype=np.float32)
    along = ((project(x, codes) - at_means) * scales).reshape(
        len(x), len(classes), len(classes[0].codes)
    )
    squares: Array = np.vecdot(along, along)
    return squares


def sampling_excess(offsets: Array, images: Array, noise: float, between: float) -> Array:
    """How much further a class seems because its mean is an average of few images.

    Without this, small classes starve beside large ones. A mean far from the others (`offsets`,
    squared) owes more of that to chance, as in a Gaussian prior on means.
    """
    error = noise / images
    excess: Array = error * np.clip(offsets / (between + error + 1e-30), 0.5, 1.5)
    return excess


class FirstPass:
    """‖W(x − μ_t)‖² for every class at once, from the means as `Shared.whitened` gives them."""

    def __init__(self, white: Array, images: Array, shared: Shared) -> None:
        self.layer, noise = shared.layer, shared.white_spread
        middle = white.mean(axis=0)  # subtracted first, to keep float32 accurate
        self.centre, white = shared.origin + self.layer.inverse(middle), white - middle
        self.pulls = self.layer.forward(white)  # [classes, d]
        self.pulls *= 2
        lengths = np.vecdot(white, white)
        between = max(float(lengths.mean() - noise * (1 / images).mean()), 0.0)
        excess = sampling_excess(lengths, images, noise, between)
        self.offsets = (lengths - excess).astype(np.float32)
        # A class far from the others varies along that way too, so its own flow will take off more.
        self.allowances = ALLOWANCE * self.offsets

    def __call__(self, x: Array) -> Array:  # [n, d] -> [n, classes]
        e = x - self.centre
        along = project(e, self.layer.basis) * self.layer.damping
        length = (np.vecdot(e, e) - np.vecdot(along, along)) / self.layer.sigma**2
        scores: Array = length[:, None] - project(e, self.pulls) + self.offsets
        return scores

    def shortlist(self, scores: Array, among: Array) -> list[int]:
        """The columns of this pass's scores [n, len(among)] whose own flows are worth running."""
        hopes = scores - self.allowances[among]
        if len(scores) == 1:
            order = hopes[0].argsort()[:SHORTLIST]
        else:  # the classes that come close most often
            votes = (1 / (1 + (hopes - hopes.min(axis=1, keepdims=True)))).sum(axis=0)
            order = np.argsort(-votes)[:BATCH_SHORTLIST]
        columns: list[int] = order.tolist()
        return columns
