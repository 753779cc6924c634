"""Ready feature vectors, in place of images."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import BadImage
from .images import ENCODED_TYPES, numeric_array


def each_vector(vectors: Any) -> Iterable[Any]:
    """The vectors of a matrix or any iterable; one vector alone is one vector."""
    if isinstance(vectors, ENCODED_TYPES) or not isinstance(vectors, Iterable):
        return [vectors]
    flat = (
        isinstance(vectors, Sequence | np.ndarray) and len(vectors) and isinstance(vectors[0], Real)
    )
    return [vectors] if flat else vectors


def to_vector(vector: Any, dim: int) -> Array:
    """A float32 [dim] copy."""
    array = numeric_array(vector, f"this model takes feature vectors of {dim} numbers")
    if array.size != dim or dim not in array.shape:
        raise BadImage(f"a feature vector has {dim} values here, not the shape {array.shape}")
    if not np.abs(array).max() <= np.finfo(np.float32).max:
        raise BadImage("a feature vector holds NaN, infinity or a value too large for float32")
    return array.astype(np.float32).reshape(dim)
