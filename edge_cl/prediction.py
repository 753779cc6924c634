"""The answer for one image."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import decision
from .arrays import Array
from .decision import best_sharpness, probabilities
from .flows.features import prepare
from .inputs.numbers import whole_number
from .methods.head import Head

LEAD_WEIGHT = 10


@dataclass(frozen=True)
class Prediction:
    label: str | None  # None when the image belongs to no class
    class_id: int | None
    nearest: str  # the best label, accepted or not
    confidence: float  # the chance that `nearest` is right, if any class is
    novelty: float  # higher is stranger
    _labels: list[str] = field(repr=False, compare=False)
    _probabilities: Array = field(repr=False, compare=False)

    def top(self, k: int = 5) -> list[tuple[str, float]]:
        """The `k` likeliest labels with their probabilities, best first."""
        order = np.argsort(-self._probabilities, kind="stable")[: whole_number(k, "k", 0, 2**32)]
        return [(self._labels[index], float(self._probabilities[index])) for index in order]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class Predictor:
    """Answers from one revision of a model, for one set of candidates."""

    def __init__(self, head: Head, among: list[str] | None, accept_rate: float) -> None:
        self.head = head
        self._labels = head.model.labels if among is None else among
        positions = {label: position for position, label in enumerate(head.model.labels)}
        self._positions = np.array([positions[label] for label in self._labels])
        self.sharpness = best_sharpness(head.model.calibration)
        self.threshold = decision.threshold(accept_rate)

    def __call__(self, features: Array) -> Prediction:
        x = prepare(features, self.head.model.root)
        scores = self.head.scores(x[None], self._positions)[0]
        shares = probabilities(scores, self.sharpness)
        best = int(shares.argmax())
        record = self.head.model.classes[self._positions[best]]
        strangeness = decision.novelty(self.head.distance(x, self._positions[best]), record.reach)
        accepted = strangeness <= self.threshold
        # Doubt, and a small lead over the other classes, hint at something untaught. They are
        # no reason to reject: learning a similar class would then get a known one rejected.
        usual = float(scores.mean())
        lead = min((usual - float(scores[best])) / max(abs(usual), 1.0), 1.0)
        novelty = strangeness - math.log(shares[best]) - LEAD_WEIGHT * lead
        return Prediction(
            record.label if accepted else None,
            record.id if accepted else None,
            record.label,
            float(shares[best]),
            novelty,
            self._labels,
            shares,
        )
