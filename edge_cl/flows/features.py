"""From an extractor's output to the space in which the flows live."""

import hashlib
from functools import cache

import numpy as np

from ..arrays import Array

MAX_NEGATIVE_ENERGY = 0.1
CHUNK = 32


def wants_root(features: Array) -> bool:
    """A square root evens out rectified features, but only magnifies noise in signed ones."""
    squares = np.square(features, dtype=np.float64)
    return bool(squares[features < 0].sum() <= MAX_NEGATIVE_ENERGY * squares.sum())


def prepare(features: Array, root: bool) -> Array:  # [..., d]
    """Signed square root if `root`, then unit length, then a fixed rotation."""
    if features.ndim > 1 and len(features) > CHUNK:  # which keeps the temporaries small
        parts = range(0, len(features), CHUNK)
        return np.concatenate([prepare(features[at : at + CHUNK], root) for at in parts])
    x = np.copysign(np.sqrt(np.abs(features)), features) if root else features
    wide = x.astype(np.float64)  # whose squares cannot overflow
    x = (wide / np.sqrt(np.vecdot(wide, wide) + 1e-300)[..., None]).astype(np.float32)
    # Random signs and a Hartley transform spread a few large values over all coordinates,
    # which saves about half a bit in everything that is quantized later.
    dim = x.shape[-1]
    half = np.fft.rfft(x * _signs(dim), norm="ortho")
    mirrored = half[..., (dim - 1) // 2 : 0 : -1]
    return np.concatenate([half.real - half.imag, mirrored.real + mirrored.imag], axis=-1)


@cache
def _signs(dim: int) -> Array:
    # From a hash, because NumPy's generators may change between releases.
    stream = np.frombuffer(hashlib.shake_128(b"edge-cl").digest(dim), np.uint8)
    return 1 - 2 * (stream & 1).astype(np.float32)
