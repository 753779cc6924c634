"""Gathering a lesson in bounded memory, however many images it has."""

import hashlib
import random
from collections.abc import Callable, Iterable
from itertools import cycle, islice
from typing import Generic, TypeVar

import numpy as np

from ..arrays import Array
from ..extractors.extractor import Embedded
from ..flows.features import prepare, wants_root
from ..flows.moments import Moments
from ..flows.threads import one_core
from ..methods.material import Material
from .advice import COMPARED
from .variations import vary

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
