"""A network that the user's own code runs: LiteRT, an NPU's SDK, anything."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import BadExtractor
from ..inputs.resizing import Resizer

Function = Callable[[Array], Any]


class FunctionNetwork:
    def __init__(self, function: Function, resizer: Resizer) -> None:
        self.resizer, self._function = resizer, function
        self._one_at_a_time = threading.Lock()  # Few runtimes may be entered twice.
        self.dim = self._vector(np.full((resizer.height, resizer.width, 3), 128, np.uint8)).size

    def __call__(self, pixels: Array) -> Array:
        features = self._vector(pixels)
        if features.size != self.dim:
            raise BadExtractor(f"the function gave {self.dim} features, and now {features.size}")
        return features

    def many(self, crops: Sequence[Array]) -> list[Array]:
        return [self(pixels) for pixels in crops]

    def _vector(self, pixels: Array) -> Array:
        with self._one_at_a_time:
            try:
                # Copied both ways: it may write to its input, and reuse its output's buffer.
                features = np.array(self._function(pixels.copy()))
            except Exception as error:
                raise BadExtractor(f"the extractor's function failed: {error!r}") from error
        if features.dtype.kind not in "uif" or features.squeeze().ndim != 1:
            raise BadExtractor(
                "an extractor's function returns one vector of numbers, not "
                f"{features.dtype} of shape {features.shape}; average a feature map over the image"
            )
        return features.astype(np.float32).ravel()
