"""What a method learns from: the features of one lesson, gathered in bounded memory."""

import hashlib
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..arrays import Array
from ..errors import BadImage
from ..extractors.extractor import Embedded
from ..flows.features import prepare, wants_root
from ..flows.gaussian import Moments
from ..inputs.augment import augment
from ..model.state import Model
from ..threads import one_core

BLOCK = 128  # vectors gathered before they are folded into the sketch
SKETCH_RANK = 128
FOLDS = 8
FRAMES_KEPT, COPIES = 8, 16
SHIFT_WEIGHT = 0.3

T = TypeVar("T")


class Fold(NamedTuple):
    held: Array  # [len(sample)] bool
    scored: Array  # [len(sample)] bool: the held images to score against the other classes
    training: Moments  # everything that is not held


class HeldOut(NamedTuple):
    """A lesson's vectors, each judged by a class that was fitted without it."""

    distances: Array  # [n] as `Scorer.distance` gives them
    augmented: Array  # [n] bool
    scores: Array  # [m, rivals + 1] of some real images: under the other classes, then their own

    @classmethod
    def empty(cls, rivals: int) -> "HeldOut":
        return cls(np.zeros(0), np.zeros(0, bool), np.zeros((0, rivals + 1)))


@dataclass(frozen=True)
class TrainingSet:
    """A lesson's prepared features: a bounded sample as they are, the rest as moments."""

    images: int
    digest: int
    root: bool  # as `prepare` takes it
    sample: Array  # [n, d]
    augmented: Array  # [n] bool: an altered copy of an image, not an image
    image_numbers: Array  # [n] of the image that a row comes from
    shifts: Array  # [copies, d] each altered copy less its image
    rest: Moments

    @property
    def vectors(self) -> float:
        return len(self.sample) + self.rest.count

    def moments(self) -> Moments:
        return self._moments(np.ones(len(self.sample), bool))

    def folds(self, max_scored: int, adding: bool = False) -> list[Fold]:
        """`adding`: the class has earlier images, so a fold may leave nothing of this lesson."""
        real, scored = np.flatnonzero(~self.augmented), np.zeros(len(self.sample), bool)
        scored[real[np.linspace(0, len(real) - 1, min(len(real), max_scored), dtype=int)]] = True
        if self.rest.count >= 4 * len(self.sample) or (adding and self.images == 1):
            return [Fold(np.ones(len(self.sample), bool), scored, self.rest)]
        if self.images > 1:
            # Runs of images, because neighbouring frames of a camera give each other away.
            groups = self.image_numbers * min(FOLDS, self.images) // self.images
        else:
            groups = np.where(self.augmented, np.arange(len(self.sample)) % FOLDS, -1)
        numbers = sorted(set(groups.tolist()) - {-1})  # np.unique imports a megabyte of code
        masks = (groups == number for number in numbers)
        return [Fold(held, held & scored, self._moments(~held)) for held in masks]

    def _moments(self, used: Array) -> Moments:
        """Altered copies add to the scatter, but neither move the mean nor add to the count."""
        real = self.rest.merged(Moments.of(self.sample[used & ~self.augmented]))
        shifts = self.shifts[used[self.augmented]]
        weight = SHIFT_WEIGHT * min(real.count, len(self.shifts)) / max(len(shifts), 1)
        return real.widened(shifts * weight**0.5)


def hold_out(
    data: TrainingSet,
    folds: Sequence[Fold],
    rivals: int,
    judge: Callable[[int, Fold], tuple[Array, Array]],
) -> HeldOut:
    """`judge` gives the distances and scores of the fold with that number."""
    parts = [HeldOut.empty(rivals)]
    for number, fold in enumerate(folds):
        distances, scores = judge(number, fold)
        parts.append(HeldOut(distances, data.augmented[fold.held], scores))
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))


class Digest:
    """Of some images, in any order. A model remembers a lesson by it."""

    def __init__(self) -> None:
        self.value = 0

    def add(self, embedded: Embedded) -> None:
        part = int.from_bytes(hashlib.sha256(embedded.source.data).digest()[:4], "little")
        self.value = (self.value + part) % 2**32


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
    """Takes any number of images for a model."""

    def __init__(self, model: Model, sample_size: int) -> None:
        self.images, self.digest = 0, Digest()
        self._root = model.root if model.classes else None  # or the first vectors decide it
        self._frames = Reservoir[tuple[int, Embedded]](FRAMES_KEPT)
        self._sample = Reservoir[tuple[int, Array]](sample_size)
        self._block: list[Array] = []
        self._rest = Moments.of(np.zeros((0, model.dim), np.float32))

    def add(self, embedded: Embedded) -> None:
        self.digest.add(embedded)
        if embedded.source.ndim > 1:
            self._frames.offer((self.images, embedded))
        if left_out := self._sample.offer((self.images, embedded.features)):
            self._block.append(left_out[1])
        self.images += 1
        if len(self._block) >= BLOCK:
            with one_core():
                self._rest, self._block = self._with_block().principal(SKETCH_RANK), []

    def preview(self, count: int) -> Array:
        """Prepared features of some of the images so far."""
        features = np.array([features for _, features in self._sample.items[:count]])
        return prepare(features.reshape(-1, len(self._rest.mean)), self._root is not False)

    @one_core()
    def training_set(self, embed: Callable[[Iterable[Array]], Array]) -> TrainingSet:
        """`embed` gives the features of the altered copies of some frames."""
        if not self.images:
            raise BadImage("the lesson has no images")
        frames = list(islice(cycle(self._frames.items), COPIES))
        copies = embed(augment([frame.source for _, frame in frames]))
        rows = [*self._sample.items, *((number, frame.features) for number, frame in frames)]
        numbers, features = map(np.array, zip(*rows, strict=True))
        augmented = np.arange(len(rows)) >= len(self._sample.items)
        sample = self._prepare(features)
        shifts = self._prepare(copies) - sample[augmented]
        sample[augmented] += shifts
        rest, root = self._with_block().principal(SKETCH_RANK), bool(self._root)
        return TrainingSet(
            self.images, self.digest.value, root, sample, augmented, numbers, shifts, rest
        )

    def _with_block(self) -> Moments:
        if not self._block:
            return self._rest
        return self._rest.merged(Moments.of(self._prepare(np.stack(self._block))))

    def _prepare(self, features: Array) -> Array:
        if self._root is None:
            self._root = wants_root(features)
        return prepare(features, self._root)
