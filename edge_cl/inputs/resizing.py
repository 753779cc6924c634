"""Cropping an image and bringing it to the size that a network takes.

"area" averages blocks whose sides are powers of two, and stretches what is left to size. A JPEG
decoded at a half, a quarter or an eighth holds the means of the same blocks, so a fine pattern
looks alike in a file and in its array. Every step is exact, on any processor.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..arrays import Array
from ..errors import BadArgument
from .numbers import whole_number

Region = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the frame
Size = tuple[int, int]  # width, height
Extent = tuple[float, float]  # a size that may end in part of a pixel, as a reduced JPEG's does

MAX_SIDE = 2048
# "sampled" shrinks by averaging 2 or 3 samples each way, in a third of a filter's time.
FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "sampled": Image.Resampling.BICUBIC,
}
RESAMPLINGS = (*FILTERS, "area")

FEWEST_BLOCKS = 7 / 8  # of a side: 480 rows become 120 for a side of 128, and not 240
LARGEST_BLOCK = 256  # a column of its pixels still sums within 16 bits
WEIGHT_STEPS = 128  # with no finer weights, float32 holds every sum of both passes exactly
_STRIP_VALUES = 120_000  # column sums at a time; fewer cost more calls, and more leave the cache
_TILES = 8, 16  # outputs of one matrix product; more would wake BLAS's threads


class Blocks(NamedTuple):
    """Along one axis: `number` blocks of `side` pixels each, from pixel `start` to `stop`."""

    start: int
    stop: int
    side: int
    number: int


class Resizer(NamedTuple):
    width: int
    height: int
    method: str

    @classmethod
    def checked(cls, size: int | Sequence[int], method: str) -> "Resizer":
        sides = size if isinstance(size, list | tuple) else [size] * 2
        if len(sides) != 2:
            raise BadArgument(f"size is a side or (width, height), not {size!r}")
        if not isinstance(method, str) or method not in RESAMPLINGS:
            raise BadArgument(f"resample is one of {', '.join(RESAMPLINGS)}, not {method!r}")
        width, height = (whole_number(side, "a side", 1, MAX_SIDE) for side in sides)
        return cls(width, height, method)

    @property
    def size(self) -> Size:
        return self.width, self.height

    def __call__(self, image: Image.Image, region: Region, extent: Extent | None = None) -> Array:
        if self.method == "area":
            x, y = blocks_of(extent or image.size, region, self)
            means = image.reduce((x.side, y.side), (x.start, y.start, x.stop, y.stop))
            return self._stretched(_rgb(means).transpose(2, 0, 1))
        box = box_of(image.size, region)
        if grid := self.grid(box):
            return self._averaged(image.resize(grid, Image.Resampling.NEAREST, box))
        # reducing_gap averages whole blocks first, which is far cheaper than a wide filter.
        return _rgb(image.resize(self.size, FILTERS[self.method], box, reducing_gap=1.0))

    def of_array(
        self,
        array: Array,
        regions: Sequence[Region],
        bgr: bool,
        plain: Callable[[Array], Image.Image],
    ) -> list[Array]:
        """The same pixels as from `plain(array)`, converting as little as can be."""
        size = array.shape[1], len(array)
        if self.method == "area" and _is_opaque(array):
            means = (_block_means(array, *blocks_of(size, region, self)) for region in regions)
            colours = [0, 0, 0] if array.shape[2] == 1 else slice(2, None, -1) if bgr else slice(3)
            return [self._stretched(planes[colours]) for planes in means]
        left, top, right, bottom = box = box_of(size, regions[0])
        if len(regions) == 1 and (grid := self.grid(box)):
            rows = plain(array[sampled_rows(len(array), top, bottom, grid[1])])
            samples = rows.resize(grid, Image.Resampling.NEAREST, (left, 0, right, grid[1]))
            return [self._averaged(samples)]
        image = plain(array)
        return [self(image, region) for region in regions]

    def smallest_decoding(self, size: Size, regions: Sequence[Region], turned: bool) -> Size:
        """The least size to which a JPEG may decode. `turned` if its sides will change places."""
        if self.method == "area":
            upright = (size[1], size[0]) if turned else size
            scale = min(axis.side for part in regions for axis in blocks_of(upright, part, self))
            return size[0] // scale, size[1] // scale
        side = max(
            max(self.width / (right - left), self.height / (bottom - top))
            for left, top, right, bottom in regions
        )
        return math.ceil(side), math.ceil(side)

    def grid(self, box: Region) -> Size | None:
        across, down = (box[2] - box[0]) / self.width, (box[3] - box[1]) / self.height
        if self.method != "sampled" or min(across, down) <= 1:
            return None
        # Another row of samples costs far more than another column.
        return (2 if across <= 4 else 3) * self.width, (2 if down <= 8 else 3) * self.height

    def _averaged(self, samples: Image.Image) -> Array:
        return _rgb(samples.reduce((samples.width // self.width, samples.height // self.height)))

    def _stretched(self, planes: Array) -> Array:
        """Whole numbers [3, rows, columns] to uint8 [height, width, 3]."""
        _, rows, columns = planes.shape
        x = _stretch_last_axis(_stretch_last_axis(planes, self.width), self.height)
        if (columns, rows) != self.size:
            x += 0.5
        if columns < self.width or rows < self.height:  # Only the cubic overshoots.
            x.clip(0, 255, out=x)
        return x.astype(np.uint8, order="C")


def box_of(size: Size, region: Region) -> Region:
    (width, height), (left, top, right, bottom) = size, region
    return left * width, top * height, right * width, bottom * height


@lru_cache(maxsize=256)
def blocks_of(extent: Extent, region: Region, resizer: Resizer) -> tuple[Blocks, Blocks]:
    """Across and down. Blocks are counted from the frame's corner, as a JPEG's are."""

    def along(length: float, low: float, high: float, target: int) -> Blocks:
        side = 1
        while side < LARGEST_BLOCK and (high - low) * length >= 2 * side * FEWEST_BLOCKS * target:
            side *= 2
        whole = max(int(length / side), 1)
        first = min(round(low * length / side), whole - 1)
        last = max(min(round(high * length / side), whole), first + 1)
        return Blocks(first * side, last * side, side, last - first)

    across, down = map(along, extent, region[:2], region[2:], resizer.size)
    return across, down


def stretching(given: int, wanted: int) -> Array:
    """Weights [wanted, given]: the share of an output's area, or Keys' cubic when enlarging."""
    step = given / wanted
    gaps = np.abs(np.arange(given) + 0.5 - (np.arange(wanted)[:, None] + 0.5) * step)
    if step >= 1:
        weights = ((step + 1) / 2 - gaps).clip(0, 1)
    else:
        near, far = (1.5 * gaps - 2.5) * gaps * gaps + 1, ((2.5 - 0.5 * gaps) * gaps - 4) * gaps + 2
        weights = np.where(gaps < 1, near, far * (gaps < 2))
    # Rounding the running total keeps each row's sum at exactly 1.
    totals = weights.cumsum(axis=1)
    totals = np.rint(totals / totals[:, -1:] * WEIGHT_STEPS) / WEIGHT_STEPS
    rounded: Array = np.diff(totals, prepend=0).astype(np.float32)
    return rounded


@lru_cache(maxsize=64)
def _tiled_stretching(given: int, wanted: int) -> tuple[Array, int]:
    """`stretching` less most of its zeros: [tile, output, input], and the stride of the inputs."""
    # Windows are narrowest where a tile covers a whole number of inputs.
    size = next((size for size in _TILES if size * given % wanted == 0), _TILES[0])
    tiles = -(-wanted // size)
    weights = np.zeros((tiles, size, given), np.float32)
    weights.reshape(-1, given)[:wanted] = stretching(given, wanted)
    tile, used = np.nonzero(weights.any(axis=1))
    for stride in range(given // tiles, -1, -1):
        width, offsets = given - (tiles - 1) * stride, used - tile * stride
        if offsets.min() >= 0 and offsets.max() < width:
            break
    return np.stack([w[:, n * stride :][:, :width] for n, w in enumerate(weights)]), stride


def _stretch_last_axis(x: Array, wanted: int) -> Array:
    """[a, b, given] to [wanted, a, b], in float32 unless there is nothing to stretch."""
    a, b, given = x.shape
    if given == wanted:
        return x.transpose(2, 0, 1)
    x = np.ascontiguousarray(x).astype(np.float32, copy=False)  # Both at once is slower.
    weights, stride = _tiled_stretching(given, wanted)
    shape, strides = (len(weights), weights.shape[2], a * b), (4 * stride, 4, 4 * given)
    windows: Array = np.ndarray(shape, np.float32, x, strides=strides)
    stretched: Array = (weights @ windows).reshape(-1, a, b)[:wanted]
    return stretched


def _block_means(array: Array, x: Blocks, y: Blocks) -> Array:
    """[channels, rows, columns], as Pillow's `reduce` gives them, in a quarter of its time."""
    if array.strides[2] < 0:  # such as frame[..., ::-1], which is slow to copy
        return _block_means(array[..., ::-1], x, y)[::-1]
    part = array[y.start : y.stop, x.start : x.stop]
    channels, area = array.shape[2], x.side * y.side
    if area == 1:
        return part.transpose(2, 0, 1)
    rows = part.reshape(y.number, y.side, -1)
    sums = np.empty((channels, y.number, x.number), np.uint16 if area <= 256 else np.uint32)
    strip = _STRIP_VALUES // rows.shape[2] + 1
    for top in range(0, y.number, strip):
        # NumPy is quicker at a cast and then a sum than at a sum that casts.
        first, *others = rows[top : top + strip].swapaxes(0, 1)
        columns = first.astype(np.uint16, order="C")
        for row in others:
            columns += row.astype(np.uint16)
        flat, shift = columns.astype(sums.dtype, copy=False).ravel(), channels
        # Each pixel gathers its right-hand neighbours: wasteful, but one long run for NumPy's SIMD.
        while shift < channels * x.side:
            flat, shift = flat[:-shift] + flat[shift:], 2 * shift
        strides = [flat.itemsize * step for step in (1, rows.shape[2], shift)]
        shape = channels, len(columns), x.number
        sums[:, top : top + strip] = np.ndarray(shape, flat.dtype, flat, strides=strides)
    sums += area // 2
    sums >>= area.bit_length() - 1
    return sums


def _is_opaque(array: Array) -> bool:
    """Also if a fourth channel is zero everywhere, which is a camera's padding."""
    if array.shape[2] < 4:
        return True
    words = np.ascontiguousarray(array).view("<u4")
    return bool(words.min() >= 0xFF000000 or words.max() <= 0x00FFFFFF)


@lru_cache(maxsize=8)
def sampled_rows(height: int, top: float, bottom: float, count: int) -> Array:
    numbers = Image.fromarray(np.arange(height, dtype=np.int32)[:, None])
    return np.asarray(numbers.resize((1, count), Image.Resampling.NEAREST, (0, top, 1, bottom)))[
        :, 0
    ]


def _rgb(image: Image.Image) -> Array:
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    return np.frombuffer(rgb.tobytes(), np.uint8).reshape(image.height, image.width, 3)
