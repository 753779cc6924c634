"""The mean and scatter of any number of vectors, in bounded memory."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array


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
    def spread(self) -> float:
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
    # The Gram matrix of the shorter side has the same eigenvalues and costs less.
    energy, vectors = np.linalg.eigh(rows @ rows.T if count <= dim else rows.T @ rows)
    kept = np.flatnonzero(energy > max(energy[-1] * 1e-6, 1e-12))[::-1][:rank]
    top = vectors[:, kept].T
    principal: Array = top @ rows if count <= dim else top * np.sqrt(energy[kept])[:, None]
    return principal
