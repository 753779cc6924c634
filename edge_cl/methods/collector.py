"""Gathering the features of one lesson in bounded memory, without its blank and stray images."""

import hashlib
import random
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from ..arrays import Array
from ..errors import BadImage
from ..extractors.extractor import Embedded, Extractor
from ..flows.features import prepare, split, wants_root
from ..flows.gaussian import Moments
from ..inputs.augment import augment
from ..model.state import Model
from ..threads import one_core
from .training_set import (
    COMPARED,
    RANK,
    TrainingSet,
    is_burst,
    mean_square,
    squared_distances,
    typical_distance,
)

# These bound a lesson's RAM and time.
BLOCK = 128  # vectors gathered before they are folded into the sketch
FRAMES_KEPT = 8
FEW_COPIES, COPIES = 4, 16  # of images that vary by themselves, and of a burst
SET_ASIDE = 64  # blank images, and suspected strays, that wait for the end of the lesson

RUN = 8  # The sample takes runs of images, so that a frame's twins tend to be held out with it.
BLANK = 1.5  # grey levels: a blank image varies less than this, once its sensor noise is averaged
STRAY = 1.4  # A stray is this many typical distances from all other images but one.
MIN_IMAGES = 6  # Fewer cannot tell which of them is the stray.

T = TypeVar("T")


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


class Row(NamedTuple):
    place: int  # in the lesson
    features: Array
    pixels: Array | None = None


class Collector:
    """Takes any number of images for a model."""

    def __init__(self, model: Model, extractor: Extractor, sample_size: int) -> None:
        self.images, self.digest = 0, Digest()
        self._extractor, self._widths = extractor, model.widths
        # Views come as they should be. For other features, the first vectors decide.
        self._root = False if len(model.views) > 1 else model.root if model.classes else None
        self._frames = Reservoir[Row](FRAMES_KEPT)
        self._runs = Reservoir[list[Row]](sample_size // RUN)
        self._run: list[Row] = []
        self._block: list[Row] = []
        self._suspects: list[Row] = []
        self._blanks = Reservoir[Row](SET_ASIDE)
        self._blank_places: list[int] = []
        self._rest = [Moments.of(np.zeros((0, width), np.float32)) for width in self._widths]

    def add(self, embedded: Embedded) -> None:
        self.digest.add(embedded)
        place, self.images = self.images, self.images + 1
        if embedded.source.ndim > 1:
            frame = Row(place, embedded.features, embedded.source)
            if is_blank(embedded.source):
                self._blanks.offer(frame)
                self._blank_places.append(place)
                return
            self._frames.offer(frame)
        self._run.append(Row(place, embedded.features))
        if len(self._run) == RUN:
            self._block += self._runs.offer(self._run) or []
            self._run = []
        if len(self._block) >= BLOCK:
            self._fold_block()

    def preview(self, count: int) -> Array:
        """Prepared features of some of the images so far."""
        return self._prepared([*self._sample(), *self._blanks.items][:count], decide=False)

    @one_core()
    def training_set(self, adding: bool = False) -> TrainingSet:
        """`adding`: the class has earlier images."""
        if not self.images:
            raise BadImage("the lesson has no images")
        rows, frames, left_out = [*self._sample(), *self._suspects], [*self._frames.items], []
        if self._blanks_belong(rows):
            rows += self._blanks.items
            frames += self._blanks.items[:FRAMES_KEPT]
        else:
            left_out += self._blank_places
        # One more image is judged by the class as it is, which knows already how it varies.
        frames = [] if adding and self.images == 1 else list(islice(cycle(frames), COPIES))
        rows.sort(key=lambda row: row.place)
        x, originals = self._prepared(rows + self._block), self._prepared(frames)
        altered = augment([row.pixels for row in frames if row.pixels is not None])
        copies = self._prepare(self._extractor.embed(islice(altered, FEW_COPIES)))
        if is_burst(x, copies - originals[:FEW_COPIES]):
            copies = np.vstack([copies, self._prepare(self._extractor.embed(altered))])
        frames, originals = frames[: len(copies)], originals[: len(copies)]

        strays = find_strays(x, mean_square(copies - originals))
        left_out += [row.place for row, s in zip(rows + self._block, strays, strict=True) if s]
        kept = np.array([row.place not in left_out for row in frames], bool)
        sample, block = x[: len(rows)][~strays[: len(rows)]], x[len(rows) :][~strays[len(rows) :]]
        return TrainingSet(
            images=self.images - len(left_out),
            left_out=tuple(sorted(left_out)),
            digest=self.digest.value,
            root=bool(self._root),
            widths=self._widths,
            view_weights=np.array(self._extractor.view_weights[: len(self._widths)]),
            sample=sample,
            copies=copies[kept],
            shifts=(copies - originals)[kept],
            origins=squared_distances(originals[kept], sample).argmin(axis=1),
            rest=self._rest_with(block),
        )

    def _sample(self) -> list[Row]:
        return [row for run in (*self._runs.items, self._run) for row in run]

    def _blanks_belong(self, others: Sequence[Row]) -> bool:
        """A dark or plain scene is a class like any other, and one may be plain at times."""
        if 2 * len(self._blank_places) >= self.images or not self._blank_places:
            return True
        x, blanks = self._prepared(others[:COMPARED]), self._prepared(self._blanks.items)
        return bool(squared_distances(blanks, x).min(axis=1).mean() < typical_distance(x))

    @one_core()
    def _fold_block(self) -> None:
        x = self._prepared(self._block)
        suspects = find_strays(x, 0.0) & (len(self._suspects) < SET_ASIDE)
        self._suspects += [self._block[at] for at in np.flatnonzero(suspects)]
        self._rest = [view.principal(RANK) for view in self._rest_with(x[~suspects])]
        self._block = []

    def _rest_with(self, x: Array) -> list[Moments]:
        views = zip(self._rest, split(x, self._widths), strict=True)
        return [rest.merged(Moments.of(part)) for rest, part in views]

    def _prepared(self, rows: Sequence[Row], decide: bool = True) -> Array:
        features = np.array([row.features for row in rows], np.float32)
        if self._root is None and decide:
            self._root = wants_root(features)
        return self._prepare(features.reshape(-1, self._extractor.dim))

    def _prepare(self, features: Array) -> Array:
        return prepare(features, self._root is not False, self._widths)


def is_blank(pixels: Array) -> bool:
    blocks = np.asarray(Image.fromarray(pixels).reduce(8), np.float32).reshape(-1, 3)
    return len(blocks) > 1 and mean_square(blocks - blocks.mean(axis=0)) < 3 * BLANK**2


def find_strays(x: Array, least: float) -> Array:  # [n, d] -> [n] bool
    """Three images that resemble each other are a look of the class, however unlike the rest.

    `least` is a distance that is ordinary for any class, even if these images are all alike.
    """
    if len(x) < MIN_IMAGES:
        return np.zeros(len(x), bool)
    # Where few directions vary, distances scatter widely, and a far image is less remarkable.
    typical = typical_distance(x)
    scattered = (typical_distance(x, 0.75) / max(typical, 1e-9)) ** 3 * typical
    limit = max(STRAY * max(typical, least), scattered)
    chunks = np.array_split(x, -(-len(x) // COMPARED))
    # Each image counts itself, too.
    near = np.concatenate([(squared_distances(part, x) <= limit).sum(axis=1) for part in chunks])
    strays: Array = (near < 3) & (limit > 1e-5)
    return strays if 4 * strays.sum() <= len(x) else np.zeros(len(x), bool)
