"""Matrices on an even grid of 2**bits levels, with one scale for each group of values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .packing import pack, unpack

MIN_BITS = 2
MAX_BITS = 8
GROUP_SIZE = 256
BLOCK_VALUES = 32_768

# The step with the least squared error on unit Gaussian values.
_GAUSSIAN_STEP = {2: 0.996, 3: 0.586, 4: 0.335, 5: 0.188, 6: 0.104, 7: 0.057, 8: 0.031}


def packed_bytes(rows: int, width: int, bits: int) -> int:
    """The exact size of a quantized [rows, width] matrix, scales included."""
    return 2 * rows * _groups(width) + -(-rows * width * bits // 8)


@dataclass(frozen=True)
class Quantized:
    """A matrix as it is stored: bfloat16 scales, then bit-packed codes."""

    rows: int
    width: int
    bits: int
    data: bytes

    def __post_init__(self) -> None:
        if not MIN_BITS <= self.bits <= MAX_BITS:
            raise ValueError(f"bits must be from {MIN_BITS} to {MAX_BITS}, not {self.bits}")
        if self.width < 1 or len(self.data) != packed_bytes(self.rows, self.width, self.bits):
            raise ValueError(f"{len(self.data)} bytes do not hold {self.rows}x{self.width} values")

    @property
    def scale_bytes(self) -> int:
        return 2 * self.rows * _groups(self.width)

    @cached_property
    def scales(self) -> NDArray[np.float32]:  # [rows, groups]
        return _as_scales(self.data[: self.scale_bytes], self.width)

    def codes(self) -> NDArray[np.uint8]:  # [rows, width]
        stream = memoryview(self.data)[self.scale_bytes :]
        return unpack(stream, self.bits, self.rows * self.width).reshape(self.rows, self.width)

    def values(self) -> NDArray[np.float32]:  # [rows, width]
        return _as_values(self.codes(), self.scales, self.bits)


def stacked_values(matrices: Sequence[Quantized]) -> NDArray[np.float32]:  # [n, rows, width]
    """The `values` of matrices that have the same shape and bits, in far fewer calls."""
    first, count = matrices[0], len(matrices)
    size, start = first.rows * first.width, first.scale_bytes
    words = -(-size // 8)  # Each stream is padded to whole words of eight codes.
    stream = b"".join(each.data[start:].ljust(words * first.bits, b"\0") for each in matrices)
    codes = unpack(stream, first.bits, count * words * 8).reshape(count, -1)[:, :size]
    scales = _as_scales(b"".join(each.data[:start] for each in matrices), first.width)
    values = _as_values(codes.reshape(-1, first.width), scales, first.bits)
    return values.reshape(count, first.rows, first.width)


def _as_scales(data: bytes, width: int) -> NDArray[np.float32]:
    halves = np.frombuffer(data, "<u2")
    return (halves.astype(np.uint32) << 16).view(np.float32).reshape(-1, _groups(width))


def _as_values(codes: NDArray[Any], scales: NDArray[Any], bits: int) -> NDArray[np.float32]:
    values = codes.astype(np.float32)
    values -= ((1 << bits) - 1) / 2
    values *= _spread(scales, codes.shape[1])
    return values


def quantize(matrix: NDArray[Any], bits: int) -> Quantized:
    """Round a [rows, width] matrix to `bits` bits a value."""
    # A few rows at a time, which keeps the temporaries small and in the cache.
    step = BLOCK_VALUES // max(matrix.shape[1], 1) + 1
    blocks = (matrix[at : at + step] for at in range(0, len(matrix) or 1, step))
    codes, scales = map(np.vstack, zip(*(_encode(block, bits) for block in blocks), strict=True))
    halves = (scales.view(np.uint32) >> 16).astype("<u2")
    rows, width = codes.shape
    return Quantized(rows, width, bits, halves.tobytes() + pack(codes, bits))


def _groups(width: int) -> int:
    return -(-width // GROUP_SIZE)


def _encode(matrix: NDArray[Any], bits: int) -> tuple[NDArray[Any], NDArray[np.float32]]:
    if bits not in _GAUSSIAN_STEP:
        raise ValueError(f"bits must be from {MIN_BITS} to {MAX_BITS}, not {bits}")
    (rows, width), top = matrix.shape, (1 << bits) - 1
    sizes = np.minimum(width - GROUP_SIZE * np.arange(_groups(width)), GROUP_SIZE, dtype=np.float32)
    padded = np.zeros((rows, len(sizes) * int(sizes[0])), np.float32)
    padded[:, :width] = matrix
    groups = padded.reshape(rows, len(sizes), int(sizes[0]))

    def levels(scales: NDArray[Any]) -> NDArray[Any]:  # [..., rows, groups]
        grid: NDArray[Any] = groups * (1 / np.maximum(scales, np.float32(1e-30)))[..., None]
        np.floor(grid, out=grid)
        grid += 0.5
        grid[..., -1, int(sizes[-1]) :] = 0
        return grid.clip(-top / 2, top / 2, out=grid)

    energy = np.vecdot(groups, groups)
    if not np.isfinite(energy).all():
        raise ValueError("only finite values can be quantized")
    # Covering the largest value suits outliers and many levels; clipping it suits few levels.
    covering = np.abs(groups).max(axis=2) / (top / 2)
    grids = levels(np.stack([covering, np.sqrt(energy / sizes) * _GAUSSIAN_STEP[bits]]))
    scales = np.vecdot(grids, groups) / np.vecdot(grids, grids)  # least squares for each grid
    grids *= scales[..., None]
    grids -= groups
    errors = np.vecdot(grids, grids)
    best = np.where(errors[0] <= errors[1], *scales)
    best = ((best.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)  # nearest bfloat16
    codes = levels(best).reshape(padded.shape)[:, :width] + top / 2
    return codes.astype(np.uint8), best


def _spread(per_group: NDArray[Any], width: int) -> NDArray[Any]:
    return np.repeat(per_group, GROUP_SIZE, axis=1)[:, :width]
