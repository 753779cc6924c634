"""The invertible layer x -> (I + A·V·B)·x / σ, and the likelihood that trains it.

Shapes: d features, k or r low-rank directions, n samples. No [d, d] matrix is ever formed.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array


@dataclass(frozen=True)
class AffineLayer:
    """Maps a Gaussian with covariance σ²·I + Bᵀ·B to the standard one.

    A = Bᵀ has orthogonal columns, which makes V diagonal.
    """

    basis: Array  # B [k, d]
    stretch: Array  # [k] the deviation along each row of B, in units of σ
    sigma: float

    @classmethod
    def whitening(cls, factor: Array, variance: float, gram: Array | None = None) -> "AffineLayer":
        """The layer for the covariance `variance`·I + factorᵀ·factor, from any [k, d] factor."""
        rotation, stretch = stretches(factor @ factor.T if gram is None else gram, variance)
        return cls(rotation @ factor, stretch, math.sqrt(variance))

    @cached_property
    def v(self) -> Array:
        """The diagonal of V, written so that it stays finite for a row of B that is zero."""
        diagonal: Array = -1 / (self.sigma**2 * self.stretch * (1 + self.stretch))
        return diagonal

    @cached_property
    def damping(self) -> Array:
        """[k], such that σ²·‖forward(x)‖² = ‖x‖² − ‖damping·B·x‖²."""
        damping: Array = 1 / (self.sigma * self.stretch)
        return damping

    @property
    def log_det(self) -> float:
        """log |det| of the layer's Jacobian."""
        return -float(np.log(self.stretch).sum() + self.basis.shape[1] * math.log(self.sigma))

    def forward(self, x: Array) -> Array:  # [..., d]
        z: Array = (x @ self.basis.T * self.v) @ self.basis
        z += x
        z /= self.sigma
        return z

    def inverse(self, z: Array) -> Array:  # [..., d]
        x: Array = (z - (z @ self.basis.T * self.v * self.stretch) @ self.basis) * self.sigma
        return x


def stretches(gram: Array, variance: float) -> tuple[Array, Array]:
    """From factor·factorᵀ: the rotation that makes the rows orthogonal, and their stretches."""
    energy, rotation = np.linalg.eigh(gram)
    return rotation.T, np.sqrt(1 + energy.clip(0) / variance)


def likelihood_loss(factor: Array, data: Array) -> tuple[float, Array]:
    """The mean of ½‖f(x)‖² − log|det f| over a class, and its gradient by `factor` [r, d].

    f is the layer that whitens I + factorᵀ·factor. The images enter only through their second
    moment dataᵀ·data, so a step costs the same for any number of them.
    """
    overlap = factor @ data.T  # [r, k]
    gram = np.eye(len(factor)) + factor @ factor.T  # [r, r]
    inverse = np.linalg.inv(gram)
    pull = inverse @ overlap  # [r, k]
    loss = (np.square(data).sum() - (pull * overlap).sum() + np.linalg.slogdet(gram)[1]) / 2
    return float(loss), (pull @ pull.T + inverse) @ factor - pull @ data
