"""Ready feature vectors, in place of images."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import BadImage
from .images import ENCODED_TYPES, numeric_array, numeric_shape


def each_vector(vectors: Any) -> Iterable[Any]:
    """The vectors of a matrix or any iterable; one vector alone is one vector."""
    if isinstance(vectors, ENCODED_TYPES) or not isinstance(vectors, Iterable):
        return [vectors]
    shape = numeric_shape(vectors)
    return [vectors] if shape is not None and len(shape) < 2 and shape != (0,) else vectors


def to_vector(vector: Any, dim: int) -> Array:
    """A float32 [dim] copy."""
    array = numeric_array(vector, f"this model takes feature vectors of {dim} numbers")
    if array.size != dim or dim not in array.shape:
        raise BadImage(f"a feature vector has {dim} values here, not the shape {array.shape}")
    if not np.abs(array).max() <= np.finfo(np.float32).max:
        raise BadImage("a feature vector holds NaN, infinity or a value too large for float32")
    array = array.astype(np.float32).reshape(dim)
    if not array.any():  # It would lie nearer to a widely spread class than its own members do.
        raise BadImage("a feature vector is all zeros, and only a vector's direction counts")
    return array
