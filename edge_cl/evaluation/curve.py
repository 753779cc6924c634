"""What other settings of `accept_rate` would have given, from the novelty of each answer."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .tally import Answer

USUAL_ACCEPT_RATES = (0.5, 0.8, 0.9, 0.94, 0.98, 0.99, 0.999, 1.0)


class Setting(NamedTuple):
    """The rates of a `Tally`, had the learner been opened with this `accept_rate`."""

    accept_rate: float
    current: bool
    correct: float | None
    accepted_wrong: float | None
    missed: float | None
    untaught_rejected: float | None


class AcceptanceCurve:
    def __init__(self, answers: Sequence[Answer], labels: Sequence[str], threshold: float) -> None:
        self._threshold, known = threshold, set(labels)
        self._novelty = np.array([answer.novelty for answer in answers])
        self._taught = np.array([answer.folder in known for answer in answers])
        self._right = np.array([answer.nearest == answer.folder for answer in answers])

    @property
    def current(self) -> Setting:
        return self._at(self._threshold)

    def usual(self) -> list[Setting]:
        """At round values of `accept_rate`, and at the current one."""
        thresholds = (NormalDist().inv_cdf(r) if r < 1 else math.inf for r in USUAL_ACCEPT_RATES)
        return list(map(self._at, sorted({*thresholds, self._threshold})))

    def whole(self, points: int) -> list[Setting]:
        """From rejecting everything to accepting everything, in even steps of images."""
        steps = np.quantile(self._novelty, np.linspace(0, 1, points), method="lower").tolist()
        return list(map(self._at, sorted({-math.inf, *steps, self._threshold})))

    def _at(self, threshold: float) -> Setting:
        accepted, taught = self._novelty <= threshold, self._taught
        return Setting(
            round(NormalDist().cdf(threshold), 12),  # which undoes the error of the round trip
            threshold == self._threshold,
            _share((accepted & self._right)[taught]),
            _share((accepted & ~self._right)[taught]),
            _share(~accepted[taught]),
            _share(~accepted[~taught]),
        )


def _share(flags: Array) -> float | None:
    return float(flags.mean()) if len(flags) else None
