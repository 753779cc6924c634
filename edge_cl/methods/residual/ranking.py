"""Scoring classes against each other.

Class t is ranked by the flow g_t(W(x − μ_t)), where W is the shared layer and g_t whitens the
part of the class's own variation that can be trusted. Two affine layers in a row are again
(I + A·V_t·B)/σ, with A and B extended by the class's own rows.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...flows.affine import AffineLayer
from .density import Density
from .shared import Shared

SHORTLIST = 12
TRUST = 3.0
TRUST_IMAGES = 0.7  # for each feature: the count at which half of the trust is earned
TRUST_VARIANCE = 0.1


def class_layer(density: Density, shared: Shared) -> AffineLayer:
    """g_t. Weak directions and those seen in few images are mostly chance, and count for less."""
    energy = np.square(density.factor).sum(axis=1, keepdims=True)
    trust = TRUST * density.images / (density.images + TRUST_IMAGES * shared.dim)
    trust = trust * energy / (energy + TRUST_VARIANCE * density.spread + 1e-30)
    return AffineLayer.whitening(shared.layer.forward(density.factor * np.sqrt(trust)), 1.0)


@dataclass(frozen=True)
class Discount:
    """What a layer takes off a squared length: σ²·‖layer(e)‖² = ‖e‖² − discount(e).

    It stays at 8 bits in RAM.
    """

    codes: Array  # int8 [r, d]
    scales: Array  # [r]
    log_det: float

    @classmethod
    def of(cls, layer: AffineLayer) -> "Discount":
        rows = layer.basis / (layer.sigma * layer.stretch[:, None])
        scales = np.maximum(np.abs(rows).max(axis=1), 1e-30) / 127
        return cls(np.rint(rows / scales[:, None]).astype(np.int8), scales, layer.log_det)

    def __call__(self, errors: Array) -> Array:  # [..., d] -> [...]
        along = errors @ self.codes.astype(np.float32).T * self.scales
        discount: Array = np.vecdot(along, along)
        return discount


def sampling_excess(offsets: Array, images: Array, noise: float, between: float) -> Array:
    """How much further a class seems because its mean is an average of few images.

    Without this, small classes starve beside large ones. A mean far from the others (`offsets`,
    squared) owes more of that to chance, as in a Gaussian prior on means.
    """
    error = noise / images
    excess: Array = error * np.clip(offsets / (between + error + 1e-30), 0.5, 1.5)
    return excess


class FirstPass:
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


def shortlist(scores: Array) -> Array:
    """The columns of first-pass scores [n, classes] whose own flows are worth running."""
    if scores.shape[1] <= SHORTLIST:
        return np.arange(scores.shape[1])
    votes = (1 / (1 + scores - scores.min(axis=1, keepdims=True))).sum(axis=0)
    best: Array = np.argpartition(-votes, SHORTLIST)[:SHORTLIST]
    return best
