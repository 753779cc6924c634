"""From an extractor's output to the space in which the flows live."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ..arrays import Array

# Rectified features have no negative energy and signed ones half, so this matters little.
MAX_NEGATIVE_ENERGY = 0.1
CHUNK = 32


def wants_root(features: Array) -> bool:
    """A square root evens out rectified features, but only magnifies noise in signed ones."""
    squares = np.square(features, dtype=np.float64)
    return bool(squares[features < 0].sum() <= MAX_NEGATIVE_ENERGY * squares.sum())


def prepare(features: Array, root: bool, widths: Sequence[int] = ()) -> Array:  # [..., d]
    """Signed square root if `root`, then unit length for each view. The rest is cut off."""
    if features.ndim > 1 and len(features) > CHUNK:  # which keeps the temporaries small
        parts = range(0, len(features), CHUNK)
        return np.concatenate([prepare(features[at : at + CHUNK], root, widths) for at in parts])
    widths = widths or features.shape[-1:]
    x = features[..., : sum(widths)].astype(np.float64)  # whose squares cannot overflow
    if root:
        x = np.copysign(np.sqrt(np.abs(x)), x)
    lengths = np.sqrt(np.add.reduceat(x * x, starts(widths), axis=-1) + 1e-300)
    unit: Array = (x / lengths.repeat(widths, axis=-1)).astype(np.float32)
    return unit


def starts(widths: Sequence[int]) -> list[int]:
    return [0, *accumulate(widths[:-1])]


def split(x: Array, widths: Sequence[int]) -> list[Array]:  # [..., d] -> [..., width] each
    return [x[..., at : at + width] for at, width in zip(starts(widths), widths, strict=True)]
