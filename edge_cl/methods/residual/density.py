"""One class by itself: its own flow, fitted by Adam, with nothing of any other class in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array
from ...flows.adam import Descent, minimize
from ...flows.gaussian import AffineLayer, Moments, likelihood_loss

NOISE_SHARE = 0.25  # σ², as a share of the class's mean variance
MIN_SPREAD = 1e-6
MAX_SPREAD = 16.0  # far above what unit vectors can reach
WARM_RATE = 0.05


@dataclass(frozen=True)
class Density:
    """The flow (I + A·V·B)(x − mean)/σ that whitens σ²·I + factorᵀ·factor."""

    mean: Array  # [d]
    factor: Array  # [r, d], near orthogonal, longest first
    spread: float  # the mean squared distance of the images from their mean
    images: float

    @classmethod
    def fit(cls, moments: Moments, rank: int, steps: int) -> tuple["Density", Descent]:
        """Adam works in the basis of the moments' own rows, which must be principal ones.

        The best factor lies in their span, so a step is on [r, k] numbers, not [r, d].
        """
        sigma = math.sqrt(_noise(moments.spread, len(moments.mean)))
        lengths = np.linalg.norm(moments.rows, axis=1).astype(np.float64)
        data = np.diag(lengths / (sigma * math.sqrt(moments.count)))  # [k, k]
        start = data[: min(rank, np.count_nonzero(data > 1))]  # the rest is within the noise
        descent = fit_factor(data, start, WARM_RATE, steps)
        factor = (descent.parameters[0] * sigma / lengths).astype(np.float32) @ moments.rows
        return cls(moments.mean, factor, moments.spread, moments.count), descent

    @classmethod
    def solved(cls, moments: Moments) -> "Density":
        """Where `fit` converges to (Tipping and Bishop, 1999), for trials that must be quick."""
        noise = _noise(moments.spread, len(moments.mean))
        variances = np.vecdot(moments.rows, moments.rows)[:, None] / moments.count
        factor = moments.rows * np.sqrt((1 - noise / variances).clip(0) / moments.count)
        return cls(moments.mean, factor, moments.spread, moments.count)

    @property
    def noise(self) -> float:
        return _noise(self.spread, len(self.mean))

    @cached_property
    def layer(self) -> AffineLayer:
        return AffineLayer.whitening(self.factor, self.noise)

    def distances(self, x: Array) -> Array:  # [n, d] -> [n]
        """‖f(x)‖²·σ²: squared distance, with the class's usual variation mostly taken out."""
        squares: Array = np.square(self.layer.forward(x - self.mean)).sum(axis=-1)
        return squares * self.noise

    def moments(self) -> Moments:
        """Undo the fit, as far as the stored rank allows."""
        energy = np.square(self.factor).sum(axis=1, keepdims=True)
        rows = self.factor * np.sqrt(self.images * (1 + self.noise / np.maximum(energy, 1e-30)))
        return Moments(self.images, self.mean, rows, self.spread * self.images)


def fit_factor(data: Array, start: Array, rate: float, steps: int) -> Descent:
    """Maximise the likelihood of a second moment dataᵀ·data by Adam steps from `start`."""

    def objective(parameters: Sequence[Array]) -> tuple[float, list[Array]]:
        loss, gradient = likelihood_loss(parameters[0], data)
        return loss, [gradient]

    return minimize(objective, [start], [rate], steps)


def _noise(spread: float, dim: int) -> float:
    return NOISE_SHARE * max(spread, MIN_SPREAD) / dim
