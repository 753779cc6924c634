"""Gaussians of low-rank covariance: their moments, the layer that whitens one, and its likelihood.

Shapes: d features, k or r low-rank directions, n samples. No [d, d] matrix is ever formed.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array

# Beyond this many rows, a full decomposition takes most of the time of a lesson.
MAX_EXACT, OVERSAMPLING = 192, 8


@dataclass(frozen=True)
class Moments:
    count: float
    mean: Array  # [d]
    rows: Array  # [k, d]; rowsᵀ·rows approximates the scatter around the mean
    scatter: float  # its exact trace
    ordered: bool = False  # the rows are orthogonal, longest first

    @classmethod
    def of(cls, x: Array, weights: Array | None = None) -> "Moments":  # [n, d], [n]
        weights = np.ones(len(x), np.float32) if weights is None else weights.astype(np.float32)
        count = float(weights.sum())
        mean = (np.einsum("n,nd->d", weights, x, dtype=np.float64) / (count or 1)).astype(
            np.float32
        )
        rows = x - mean
        rows *= np.sqrt(weights)[:, None]
        return cls(count, mean, rows, float(np.vecdot(rows, rows).sum(dtype=np.float64)))

    @property
    def total_variance(self) -> float:
        """The mean squared distance to the mean."""
        return self.scatter / self.count

    def merged(self, other: "Moments") -> "Moments":
        if not self.count or not other.count:
            return self if self.count else other
        count = self.count + other.count
        shift = other.mean - self.mean
        between = shift * (self.count * other.count / count) ** 0.5
        return Moments(
            count,
            self.mean + shift * (other.count / count),
            np.vstack([self.rows, other.rows, between]),
            self.scatter + other.scatter + float(between @ between),
        )

    def widened(self, rows: Array) -> "Moments":
        """With more scatter around the same mean."""
        scatter = self.scatter + float(np.square(rows).sum())
        return replace(self, rows=np.vstack([self.rows, rows]), scatter=scatter, ordered=False)

    def principal(self, rank: int) -> "Moments":
        rows = self.rows[:rank] if self.ordered else principal_rows(self.rows, rank)
        return replace(self, rows=rows, ordered=True)


def principal_rows(rows: Array, rank: int) -> Array:
    """At most `rank` orthogonal rows, longest first, that keep the most of rowsᵀ·rows."""
    count, dim = rows.shape
    if not count or not rank:
        return rows[:0]
    if min(count, dim) > max(2 * rank, MAX_EXACT):
        rows = _leading_subspace(rows @ rows.T, rank + OVERSAMPLING).T @ rows
        count = len(rows)
    # The Gram matrix of the shorter side has the same eigenvalues and costs less.
    energy, vectors = np.linalg.eigh(rows @ rows.T if count <= dim else rows.T @ rows)
    kept = np.flatnonzero(energy > max(energy[-1] * 1e-6, 1e-12))[::-1][:rank]
    top = vectors[:, kept].T
    principal: Array = top @ rows if count <= dim else top * np.sqrt(energy[kept])[:, None]
    return principal


def _leading_subspace(gram: Array, size: int) -> Array:  # [n, n] -> orthonormal [n, size]
    """By subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    noise = np.sin(np.arange(len(gram) * size, dtype=np.float64) ** 2)  # with no generator to load
    basis: Array = gram @ noise.reshape(-1, size).astype(gram.dtype)
    for _ in range(2):
        basis = np.linalg.qr(gram @ basis)[0]
    return basis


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

    def times_precision(self, x: Array) -> Array:  # [..., d]
        """x times the inverse of the covariance: `forward` twice, at the cost of once."""
        product: Array = x - (x @ self.basis.T * self.damping**2) @ self.basis
        return product / np.float32(self.sigma**2)


def stretches(gram: Array, variance: float) -> tuple[Array, Array]:
    """From factor·factorᵀ: the rotation that makes the rows orthogonal, and their stretches."""
    energy, rotation = np.linalg.eigh(gram)
    return rotation.T, np.sqrt(1 + energy.clip(0) / variance)
