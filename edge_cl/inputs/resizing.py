"""Cropping an image and bringing it to the size that a network takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from ..arrays import Array
from ..errors import BadArgument
from .numbers import whole_number

Region = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the frame
Size = tuple[int, int]  # width, height

MAX_SIDE = 2048
# "sampled" shrinks by averaging 2 or 3 samples each way, in a third of a filter's time.
FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "sampled": Image.Resampling.BICUBIC,
}


@dataclass(frozen=True)
class Resizer:
    width: int
    height: int
    method: str

    @classmethod
    def checked(cls, size: int | Sequence[int], method: str) -> "Resizer":
        sides = size if isinstance(size, list | tuple) else [size] * 2
        if len(sides) != 2:
            raise BadArgument(f"size is a side or (width, height), not {size!r}")
        if not isinstance(method, str) or method not in FILTERS:
            raise BadArgument(f"resample is one of {', '.join(FILTERS)}, not {method!r}")
        width, height = (whole_number(side, "a side", 1, MAX_SIDE) for side in sides)
        return cls(width, height, method)

    @property
    def size(self) -> Size:
        return self.width, self.height

    def __call__(self, image: Image.Image, region: Region) -> Array:
        box = box_of(image.size, region)
        if grid := self.grid(box):
            return self._averaged(image.resize(grid, Image.Resampling.NEAREST, box))
        # reducing_gap averages whole blocks first, which is far cheaper than a wide filter.
        return _rgb(image.resize(self.size, FILTERS[self.method], box, reducing_gap=1.0))

    def of_array(
        self, array: Array, region: Region, as_image: Callable[[Array], Image.Image]
    ) -> Array:
        """The same pixels as from `as_image(array)`, converting only the rows that are sampled."""
        left, top, right, bottom = box = box_of((array.shape[1], len(array)), region)
        if not (grid := self.grid(box)):
            return self(as_image(array), region)
        rows = as_image(array[sampled_rows(len(array), top, bottom, grid[1])])
        return self._averaged(
            rows.resize(grid, Image.Resampling.NEAREST, (left, 0, right, grid[1]))
        )

    def grid(self, box: Region) -> Size | None:
        across, down = (box[2] - box[0]) / self.width, (box[3] - box[1]) / self.height
        if self.method != "sampled" or min(across, down) <= 1:
            return None
        # Another row of samples costs far more than another column.
        return (2 if across <= 4 else 3) * self.width, (2 if down <= 8 else 3) * self.height

    def _averaged(self, samples: Image.Image) -> Array:
        return _rgb(samples.reduce((samples.width // self.width, samples.height // self.height)))


def box_of(size: Size, region: Region) -> Region:
    (width, height), (left, top, right, bottom) = size, region
    return left * width, top * height, right * width, bottom * height


@lru_cache(maxsize=8)
def sampled_rows(height: int, top: float, bottom: float, count: int) -> Array:
    numbers = Image.fromarray(np.arange(height, dtype=np.int32)[:, None])
    return np.asarray(numbers.resize((1, count), Image.Resampling.NEAREST, (0, top, 1, bottom)))[
        :, 0
    ]


def _rgb(image: Image.Image) -> Array:
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    return np.frombuffer(rgb.tobytes(), np.uint8).reshape(image.height, image.width, 3)
