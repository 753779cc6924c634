"""What a method learns from: the features of one lesson, gathered in bounded memory."""

import hashlib
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from ..arrays import Array
from ..extractors.extractor import Embedded
from ..flows.features import prepare, wants_root
from ..flows.gaussian import Moments
from ..threads import one_core

COMPARED = 64
FOLDS = 8
SHIFT_WEIGHT = 0.3


class Fold(NamedTuple):
    held: Array  # [len(sample)] bool
    training: Moments  # everything else


@dataclass(frozen=True)
class Material:
    """A lesson's prepared features: a bounded sample as they are, the rest as moments."""

    images: int
    sample: Array  # [n, d]
    varied: Array  # [n] bool: an altered copy of an image, not an image
    origin: Array  # [n] the number of the image that a row comes from
    shifts: Array  # [copies, d] each altered copy less its image
    rest: Moments

    @property
    def vectors(self) -> float:
        return len(self.sample) + self.rest.count

    def moments(self) -> Moments:
        return self._moments(np.ones(len(self.sample), bool))

    def folds(self, adding: bool = False) -> Iterator[Fold]:
        """`adding`: the class has earlier images, so a fold may leave nothing of this lesson."""
        if self.rest.count >= 4 * len(self.sample) or (adding and self.images == 1):
            yield Fold(np.ones(len(self.sample), bool), self.rest)
            return
        if self.images > 1:
            # Runs of images, because neighbouring frames of a camera give each other away.
            groups = self.origin * min(FOLDS, self.images) // self.images
        else:
            groups = np.where(self.varied, np.arange(len(self.sample)) % FOLDS, -1)
        for group in sorted(set(groups.tolist()) - {-1}):  # np.unique imports a megabyte of code
            yield Fold(groups == group, self._moments(groups != group))

    def _moments(self, used: Array) -> Moments:
        """Altered copies add to the scatter, but neither move the mean nor count as evidence."""
        real = self.rest.merged(Moments.of(self.sample[used & ~self.varied]))
        shifts = self.shifts[used[self.varied]]
        weight = SHIFT_WEIGHT * min(real.count, len(self.shifts)) / max(len(shifts), 1)
        return real.widened(shifts * weight**0.5)


BLOCK = 128  # vectors gathered before they are folded into the sketch
SKETCH_RANK = 128
FRAMES_KEPT, COPIES = 8, 16

T = TypeVar("T")


def digest_of(source: Array) -> int:
    return int.from_bytes(hashlib.sha256(source.data).digest()[:4], "little")


class Reservoir(Generic[T]):
    """An even sample of a stream."""

    def __init__(self, size: int) -> None:
        self.items: list[T] = []
        self._size, self._seen = size, 0
        self._random = random.Random(0)

    def offer(self, item: T) -> T | None:
        """Returns whichever item is left out."""
        self._seen += 1
        if len(self.items) < self._size:
            self.items.append(item)
            return None
        slot = int(self._random.random() * self._seen)
        if slot < self._size:
            self.items[slot], item = item, self.items[slot]
        return item


class Collector:
    def __init__(self, dim: int, sample_size: int, root: bool | None) -> None:
        self.images = 0
        self.root = root  # None until the first vectors have decided it
        self._frames = Reservoir[tuple[int, Embedded]](FRAMES_KEPT)
        self._sample = Reservoir[tuple[int, Array]](sample_size)
        self._block: list[Array] = []
        self._rest = Moments.of(np.zeros((0, dim), np.float32))
        self._digest = 0

    @property
    def digest(self) -> int:
        """Of the images, in any order."""
        return self._digest % 2**32

    def add(self, embedded: Embedded) -> None:
        source, features = embedded
        self._digest += digest_of(source)
        if source.ndim > 1:
            self._frames.offer((self.images, embedded))
        if left_out := self._sample.offer((self.images, features)):
            self._block.append(left_out[1])
        self.images += 1
        if len(self._block) >= BLOCK:
            with one_core():
                self._rest, self._block = self._with_block().principal(SKETCH_RANK), []

    def preview(self) -> Array:
        """Prepared features of the sample so far."""
        features = [features for _, features in self._sample.items[:COMPARED]]
        return prepare(np.array(features).reshape(-1, len(self._rest.mean)), self.root is not False)

    @one_core()
    def material(self, embed: Callable[[Iterable[Array]], Array]) -> Material:
        """`embed` gives the features of the altered copies of some frames."""
        frames = list(islice(cycle(self._frames.items), COPIES))
        copies = embed(vary([frame.source for _, frame in frames]))
        rows = [*self._sample.items, *((number, frame.features) for number, frame in frames)]
        origin, features = map(np.array, zip(*rows, strict=True))
        varied = np.arange(len(rows)) >= len(self._sample.items)
        sample = self._prepare(features)
        shifts = self._prepare(copies) - sample[varied]
        sample[varied] += shifts
        rest = self._with_block().principal(SKETCH_RANK)
        return Material(self.images, sample, varied, origin, shifts, rest)

    def _with_block(self) -> Moments:
        if not self._block:
            return self._rest
        return self._rest.merged(Moments.of(self._prepare(np.stack(self._block))))

    def _prepare(self, features: Array) -> Array:
        if self.root is None:
            self.root = wants_root(features)
        return prepare(features, self.root)


MAX_DEGREES = 25
MAX_SHIFT = 0.08  # of the frame
MAX_ZOOM = 1.15
MAX_GAIN = 1.6
MAX_GAMMA = 1.3
MAX_SHADING = 0.2
MAX_WARMTH = 0.15


def vary(frames: Sequence[Array]) -> Iterator[Array]:
    """An altered copy of each frame; the same frames always give the same copies."""
    chance = random.Random(0)

    def draw(limit: float) -> float:
        return limit * (2 * chance.random() - 1)

    for pixels in frames:
        height, width, _ = pixels.shape
        angle, zoom = math.radians(draw(MAX_DEGREES)), MAX_ZOOM ** draw(1)
        cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
        # Mirrored borders, because a camera never sees blank corners.
        margin = max(height, width) // 3
        padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "symmetric")
        x = margin + width * (0.5 + draw(MAX_SHIFT)) - (cos * width + sin * height) / 2
        y = margin + height * (0.5 + draw(MAX_SHIFT)) - (cos * height - sin * width) / 2
        moved = Image.fromarray(padded).transform(
            (width, height),
            Image.Transform.AFFINE,
            (cos, sin, x, -sin, cos, y),
            Image.Resampling.BILINEAR,
        )
        # A lamp from one side, of another strength and colour.
        slope_x = np.linspace(-1, 1, width, dtype=np.float32) * draw(MAX_SHADING)
        slope_y = np.linspace(-1, 1, height, dtype=np.float32) * draw(MAX_SHADING)
        shading = (1 + slope_x + slope_y[:, None]) * MAX_GAIN ** (draw(1) - 0.2)
        warmth, gamma = draw(MAX_WARMTH), MAX_GAMMA ** draw(1)
        curve = 128 * (np.arange(256) / 128) ** gamma
        tinted = moved.point(
            np.outer([1 + warmth, 1, 1 - warmth], curve).clip(0, 255).ravel().tolist()
        )
        yield (np.asarray(tinted) * shading[..., None]).clip(0, 255).astype(np.uint8)
