"""What a model remembers of its past, so that a merge neither loses nor doubles anything."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ..arrays import Array
from ..quantization import Quantized, quantize

SHIFT_BITS = 3
MIN_SHIFTED_IMAGES = 5  # The mean of fewer is nearly a feature vector, and those are never kept.


class Taught(NamedTuple):
    """One lesson of a class."""

    digest: int
    size: int  # its images, or what unlabeled ones were worth
    clock: int  # the class's labelled images just after it, on the device that first taught it
    labelled: bool = True
    shift: Quantized | None = None  # [1, d] its mean, less the class's mean before it

    @property
    def key(self) -> tuple[int, int, bool]:
        """The same on every device."""
        return self.digest, self.size * self.labelled, self.labelled

    def shifted(self, shift: Array) -> "Taught":  # [d]
        is_kept = self.size >= MIN_SHIFTED_IMAGES
        return self._replace(shift=quantize(shift[None], SHIFT_BITS) if is_kept else None)


class Lineage(NamedTuple):
    """A class's lessons in the order in which they came, except those up to the `horizon`."""

    lessons: tuple[Taught, ...] = ()
    horizon: int = 0  # a clock

    def after(self, horizon: int) -> "Lineage":
        horizon = max(horizon, self.horizon)
        return Lineage(tuple(each for each in self.lessons if each.clock > horizon), horizon)

    def lacking(self, other: "Lineage") -> list[Taught]:
        """The lessons of `other` that are surely not among these."""
        known = {each.key for each in self.lessons}
        return [each for each in other.after(self.horizon).lessons if each.key not in known]

    @property
    def images(self) -> int:
        return sum(each.size for each in self.lessons if each.labelled)

    def marks(self, label: str) -> list[int]:
        """What is left of the lessons when the class is forgotten."""
        return [zlib.crc32(label.encode(), each.digest) for each in self.lessons]


@dataclass(frozen=True)
class Ids:
    """A set of class ids, as runs in rising order."""

    runs: tuple[range, ...] = ()

    @classmethod
    def of(cls, ids: Iterable[int]) -> "Ids":
        return cls() | cls(tuple(range(each, each + 1) for each in ids))

    def __contains__(self, class_id: int) -> bool:
        return any(class_id in run for run in self.runs)

    def __or__(self, other: "Ids") -> "Ids":
        runs: list[range] = []
        for run in sorted(filter(None, self.runs + other.runs), key=lambda run: run.start):
            if runs and run.start <= runs[-1].stop:
                runs[-1] = range(runs[-1].start, max(runs[-1].stop, run.stop))
            else:
                runs.append(run)
        return Ids(tuple(runs))

    def without(self, ids: Iterable[int]) -> "Ids":
        holes, runs = sorted(ids), []
        for run in self.runs:
            edges = [run.start - 1, *(each for each in holes if each in run), run.stop]
            runs += [range(low + 1, high) for low, high in pairwise(edges)]
        return Ids(tuple(filter(None, runs)))

    def coarser(self) -> "Ids":
        """With the two nearest runs joined."""
        gaps = (range(low.stop, high.start) for low, high in pairwise(self.runs))
        return self | Ids((min(gaps, key=len),))
