"""A factor stored as two matrices: its longest rows matter most, and get two more bits."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...quantization import MAX_BITS, Quantized, quantize


def shapes(rank: int, dim: int, bits: int) -> list[tuple[int, int, int]]:
    """Rows, width and bits of the two matrices."""
    return [(rank // 4, dim, min(bits + 2, MAX_BITS)), (rank - rank // 4, dim, bits)]


def store(factor: Array, rank: int, bits: int) -> tuple[Quantized, Quantized]:
    """The first `rank` rows of a factor, or all if it has fewer."""
    (split, _, more_bits), _ = shapes(rank, factor.shape[1], bits)
    return quantize(factor[:split], more_bits), quantize(factor[split:rank], bits)


def load(matrices: Sequence[Quantized]) -> Array:
    return np.vstack([matrix.values() for matrix in matrices])


def fit_within(matrices: Sequence[Quantized], rank: int, dim: int, bits: int) -> bool:
    return all(
        matrix.rows <= rows and matrix.width == width and matrix.bits <= most_bits
        for matrix, (rows, width, most_bits) in zip(matrices, shapes(rank, dim, bits), strict=True)
    )
