"""Answers, and the rates that they add up to."""

import math
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

from ..prediction import Predictor
from .samples import Sample

Z_95 = 1.96


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"  # accepted as another class
    MISSED = "missed"  # taught, but rejected
    UNTAUGHT_ACCEPTED = "untaught_accepted"
    UNTAUGHT_REJECTED = "untaught_rejected"


class Answer(NamedTuple):
    image: str
    folder: str  # the true label
    outcome: Outcome
    label: str | None
    nearest: str
    confidence: float
    novelty: float

    @property
    def correct(self) -> bool:
        return self.outcome in (Outcome.RIGHT, Outcome.UNTAUGHT_REJECTED)

    @classmethod
    def of(cls, predictor: Predictor, folder: str, sample: Sample) -> "Answer":
        prediction = predictor(sample.embedded.features)
        if predictor.model.find(folder) is None:
            outcome = Outcome.UNTAUGHT_ACCEPTED if prediction.label else Outcome.UNTAUGHT_REJECTED
        elif prediction.label is None:
            outcome = Outcome.MISSED
        else:
            outcome = Outcome.RIGHT if prediction.label == folder else Outcome.WRONG
        return cls(
            sample.image,
            folder,
            outcome,
            prediction.label,
            prediction.nearest,
            prediction.confidence,
            prediction.novelty,
        )


class Tally:
    """Counts of some answers. A rate is None when no image bears on it."""

    def __init__(self, answers: Iterable[Answer] = ()) -> None:
        self.outcomes: Counter[Outcome] = Counter()
        self.labels: Counter[str | None] = Counter()
        self._nearest_right = 0
        for answer in answers:
            self.add(answer)

    def add(self, answer: Answer) -> None:
        self.outcomes[answer.outcome] += 1
        self.labels[answer.label] += 1
        self._nearest_right += answer.nearest == answer.folder

    @property
    def images(self) -> int:
        return self.outcomes.total()

    @property
    def untaught_images(self) -> int:
        return self.outcomes[Outcome.UNTAUGHT_ACCEPTED] + self.outcomes[Outcome.UNTAUGHT_REJECTED]

    @property
    def taught_images(self) -> int:
        return self.images - self.untaught_images

    @property
    def correct(self) -> float | None:
        """With `accepted_wrong` and `missed`, it adds up to all the taught images."""
        return _rate(self.outcomes[Outcome.RIGHT], self.taught_images)

    @property
    def missed(self) -> float | None:
        return _rate(self.outcomes[Outcome.MISSED], self.taught_images)

    @property
    def accuracy(self) -> float | None:
        """Taught images whose nearest class is the right one, accepted or not."""
        return _rate(self._nearest_right, self.taught_images)

    @property
    def correct_interval(self) -> tuple[float, float] | None:
        return _wilson_interval(self.correct, self.taught_images)

    @property
    def accuracy_interval(self) -> tuple[float, float] | None:
        return _wilson_interval(self.accuracy, self.taught_images)

    @property
    def accepted(self) -> float | None:
        return _rate(self.taught_images - self.outcomes[Outcome.MISSED], self.taught_images)

    @property
    def accepted_wrong(self) -> float | None:
        return _rate(self.outcomes[Outcome.WRONG], self.taught_images)

    @property
    def untaught_rejected(self) -> float | None:
        return _rate(self.outcomes[Outcome.UNTAUGHT_REJECTED], self.untaught_images)

    def to_dict(self) -> dict[str, Any]:
        counts = ("images", "taught_images", "untaught_images")
        names = (*RATES, *counts, "correct_interval", "accuracy_interval")
        return {name: getattr(self, name) for name in names}


# What a device does with an image comes first.
LABEL_RATES = {"correct": "right", "accepted_wrong": "wrong", "missed": "rejected"}
RATES = (*LABEL_RATES, "untaught_rejected", "accuracy", "accepted")


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def interval(tally: Tally) -> str:
    return " to ".join(map(percent, tally.correct_interval or [None]))


def _wilson_interval(rate: float | None, images: int) -> tuple[float, float] | None:
    """A 95% interval that holds for few images and for rates near 1."""
    if rate is None:
        return None
    z2_over_n = Z_95**2 / images
    centre = (rate + z2_over_n / 2) / (1 + z2_over_n)
    half_width = math.sqrt(z2_over_n * (rate * (1 - rate) + z2_over_n / 4)) / (1 + z2_over_n)
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)


def _rate(count: int, total: int) -> float | None:
    return count / total if total else None
