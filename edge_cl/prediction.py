"""The answer for one image."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .arrays import Array
from .decision import DecisionRule
from .errors import BadArgument
from .flows.features import prepare
from .inputs.numbers import whole_number
from .methods import METHODS
from .model.state import Model


@dataclass(frozen=True)
class Prediction:
    label: str | None  # None when the image belongs to no class
    class_id: int | None
    nearest: str  # the best label, accepted or not
    confidence: float  # the chance that `nearest` is right, if any class is
    novelty: float  # in standard deviations of genuine images; it alone decides `label`
    _labels: list[str] = field(repr=False, compare=False)
    _probabilities: Array = field(repr=False, compare=False)

    def top(self, k: int = 5) -> list[tuple[str, float]]:
        """The `k` likeliest labels with their probabilities, best first."""
        order = np.argsort(-self._probabilities, kind="stable")[: whole_number(k, "k", 0, 2**32)]
        return [(self._labels[index], float(self._probabilities[index])) for index in order]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class Predictor:
    """Answers from one revision of a model."""

    def __init__(self, model: Model, accept_rate: float) -> None:
        self.model = model
        self.scorer = METHODS[model.method].scorer(model)
        self.rule = DecisionRule(model, accept_rate)
        self._labels, self._positions = model.labels, np.arange(len(model.classes))

    def among(self, labels: list[str]) -> Self:
        """With only these candidates."""
        if not labels:
            raise BadArgument("among names no class")
        positions = {record.id: position for position, record in enumerate(self.model.classes)}
        narrowed = copy(self)
        narrowed._labels = labels
        narrowed._positions = np.array([positions[self.model.get(label).id] for label in labels])
        return narrowed

    def __call__(self, features: Array) -> Prediction:
        x = prepare(features, self.model.root, self.model.widths)
        decision = self.rule(self.scorer, x, self._positions)
        record = decision.record
        return Prediction(
            record.label if decision.accepted else None,
            record.id if decision.accepted else None,
            record.label,
            decision.confidence,
            decision.novelty,
            self._labels,
            decision.probabilities,
        )
