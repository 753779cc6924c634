"""A fixed rotation that spreads a few large values over all coordinates.

Rounding after it saves about half a bit for each value.
"""

import hashlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


def rotated(x: NDArray[Any]) -> NDArray[Any]:  # [..., d]
    """Random signs, then a Hartley transform."""
    return _hartley(x * _signs(x.shape[-1]))


def unrotated(z: NDArray[Any]) -> NDArray[Any]:  # [..., d]
    x: NDArray[Any] = _hartley(z) * _signs(z.shape[-1])
    return x


def _hartley(x: NDArray[Any]) -> NDArray[Any]:
    """It is its own inverse."""
    half = np.fft.rfft(x, norm="ortho")
    mirrored = half[..., (x.shape[-1] - 1) // 2 : 0 : -1]
    return np.concatenate([half.real - half.imag, mirrored.real + mirrored.imag], axis=-1)


@cache
def _signs(dim: int) -> NDArray[np.float32]:
    # From a hash, because NumPy's generators may change between releases.
    stream = np.frombuffer(hashlib.shake_128(b"edge-cl").digest(dim), np.uint8)
    return 1 - 2 * (stream & 1).astype(np.float32)
