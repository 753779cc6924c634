"""What a method learns from, and how a part of it is held out to judge the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..flows.features import split
from ..flows.gaussian import Moments

FOLDS = 5
RANK, FOLD_RANK = 128, 64  # of the scatter of a lesson and of a fold; they bound RAM and time
# The constants below have rows in `python -m benchmarks.ablation`.
SHIFT_WEIGHT = 0.3  # what an altered copy adds to the scatter, beside a real image
BURST = 0.5  # A burst's images differ by less than this share of what altering one does.
TWIN = 0.65  # Twins differ by less than this share of the lesson's typical distance.
MAX_WORTH = 20  # held-out images; those of one lesson are too alike to prove more

COMPARED = 512  # images that are compared with each other at once


class Fold(NamedTuple):
    held: Array  # [n, d]
    used: Array  # [len(sample)] bool: the images that are left
    training: list[Moments]  # of everything that is not held, for each view


class Distances(NamedTuple):
    """From n vectors to one class, squared, in each of V views."""

    own: Array  # [n, V] under the class's own flow; no other class can change it
    span: Array  # [n, V] along the directions that lead to its nearest rivals
    directions: int  # how many there are of those
    view_weights: Array  # [V], which add up to 1

    @classmethod
    def joined(cls, parts: Sequence["Distances"]) -> "Distances":
        own, span, directions, view_weights = zip(*parts, strict=True)
        return cls(np.vstack(own), np.vstack(span), directions[0], np.mean(view_weights, axis=0))


class HeldOut(NamedTuple):
    """A lesson's vectors, each judged by a class that was fitted without it."""

    distances: Distances
    nearest: Array  # [n] the rival that came first, or the number of rivals if their own class did
    shortfall: float  # the logarithm of how many times more images the class itself gets
    scores: Array  # [m, rivals + 1] of some of them: under the other classes, then their own


@dataclass(frozen=True)
class TrainingSet:
    """A lesson's prepared features: a bounded sample as they are, the rest as moments."""

    images: int  # without those left out
    left_out: tuple[int, ...]  # the places of blank and stray images in the lesson
    digest: int
    root: bool  # this and the widths: as `prepare` takes them
    widths: tuple[int, ...]
    view_weights: Array  # [V] where training starts
    sample: Array  # [n, d], in the lesson's order
    copies: Array  # [k, d] altered copies of some images
    shifts: Array  # [k, d] each copy less its image
    origins: Array  # [k] the row of the sample that is nearest to each copy's image
    rest: list[Moments]  # for each view

    @cached_property
    def is_burst(self) -> bool:
        return is_burst(self.sample, self.shifts)

    def moments(self) -> list[Moments]:
        return self._moments(np.ones(len(self.sample), bool), np.ones(len(self.copies), bool), RANK)

    def folds(self, adding: bool = False) -> list[Fold]:
        """`adding`: the class has earlier images, so a fold may leave nothing of this lesson."""
        if self.is_burst:
            every, numbers = np.ones(len(self.sample), bool), np.arange(len(self.copies)) % FOLDS
            return [
                Fold(self.copies[numbers == fold], every, self._moments(every, numbers != fold))
                for fold in range(min(FOLDS, len(self.copies)))
            ]
        # Twins and neighbouring frames give each other away, so they are held out together.
        groups = twin_groups(self.sample[:, : self.widths[0]])
        count = min(FOLDS, groups.max() + 1)
        if count == 1 and not adding:
            return []
        sizes = np.bincount(groups)
        numbers = ((sizes.cumsum() - sizes / 2) * count // len(groups))[groups]
        found = sorted(set(numbers.tolist()))  # np.unique imports a megabyte of code
        # In a long lesson, every other fold holds images enough.
        wanted = found[1::2] if self.rest[0].count and count > 1 else found
        return [
            Fold(self.sample[~used], used, self._moments(used, used[self.origins]))
            for used in (numbers != fold for fold in wanted)
        ]

    def _moments(self, images: Array, copies: Array, rank: int = FOLD_RANK) -> list[Moments]:
        """Altered copies add to the scatter, but neither move the mean nor add to the count."""
        count = self.rest[0].count + images.sum()
        weight = SHIFT_WEIGHT * min(count, len(self.copies)) / max(copies.sum(), 1)
        sample, shifts = self.sample[images], self.shifts[copies] * float(weight) ** 0.5
        views = zip(self.rest, split(sample, self.widths), split(shifts, self.widths), strict=True)
        return [rest.merged(Moments.of(x)).widened(more).principal(rank) for rest, x, more in views]


def shortfall(total: float, trials: Sequence[float]) -> float:
    """From the class's count of images, and those of its trial fits."""
    return math.log(total * len(trials) / sum(trials))


def is_burst(x: Array, shifts: Array) -> bool:
    """The images are nearly the same, so only altered copies can show how the class varies."""
    return typical_distance(x) < BURST * mean_square(shifts)


def squared_distances(a: Array, b: Array) -> Array:  # [n, d], [m, d] -> [n, m]
    distances: Array = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T
    return distances.clip(0)


def typical_distance(x: Array, quantile: float = 0.5) -> float:
    """Over pairs of some rows, squared."""
    some = x[:: len(x) // 64 + 1]
    pairs = np.sort(squared_distances(some, some)[np.triu_indices(len(some), 1)])
    return float(pairs[int(quantile * len(pairs))]) if len(pairs) else 0.0


def mean_square(rows: Array) -> float:
    return float(np.square(rows).sum()) / max(len(rows), 1)


def twin_groups(x: Array) -> Array:
    """Numbers from 0 up, in order of first appearance. Images that resemble each other share one.

    No group is larger than a fold, or a whole look of the class would be judged by another look.
    """
    limit, groups, count = max(TWIN * typical_distance(x), 1e-5), np.full(len(x), -1), 0
    most = max(len(x) // FOLDS, 2)
    for start in range(0, len(x), COMPARED):
        part, numbers = x[start : start + COMPARED], groups[start : start + COMPARED]
        for row, distances in enumerate(squared_distances(part, part)):
            if numbers[row] < 0:
                twins = np.flatnonzero((distances <= limit) & (numbers < 0))
                numbers[twins[distances[twins].argsort()[:most]]] = numbers[row] = count
                count += 1
    return groups
