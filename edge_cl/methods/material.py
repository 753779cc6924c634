"""What a method is given to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..flows.moments import Moments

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
