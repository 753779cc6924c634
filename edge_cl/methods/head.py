"""What every method offers: a model's weights, ready to score and to learn."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..arrays import Array
from ..errors import BudgetExceeded, Unsupported
from ..model.limits import Sizing, full_bytes
from ..model.state import ClassRecord, Model, Weights
from .training_set import Material


class HeldOut(NamedTuple):
    """A lesson's vectors, each judged by a flow that was fitted without it."""

    distances: Array  # [n] as `Head.distance` gives them
    varied: Array  # [n] bool: an altered copy of an image, not an image
    rivals: Array  # [m, classes] for some of the images, scores of the classes that the model had
    own: Array  # [m] and scores of the class being taught


@dataclass(frozen=True)
class Fit:
    model: Model  # may be over budget until `Head.tidied`
    loss_before: float
    loss_after: float
    held_out: HeldOut


class RamUse(NamedTuple):
    """Estimates. The last two are working space, on top of the first."""

    unpacked_bytes: int
    predict_bytes: int
    learn_bytes: int


class Head(ABC):
    sizing: ClassVar[Sizing]
    sample_size: ClassVar[int]  # vectors of a lesson to keep until it is committed
    max_scale: ClassVar[float] = 1e5  # A file with a larger quantizer scale is refused.

    def __init__(self, model: Model) -> None:
        self.model = model

    def successor(self, model: Model) -> Self:
        """The head of a changed model. It may share what is already unpacked."""
        return type(self)(model)

    @classmethod
    @abstractmethod
    def has_valid_weights(cls, model: Model) -> bool:
        """Whether weights read from a file have the shapes and ranges that the method makes."""

    @abstractmethod
    def scores(self, x: Array, among: Array) -> Array:
        """−2·log-likelihood up to a constant, [n, len(among)], for x [n, d] and class positions."""

    def all_scores(self, x: Array) -> Array:
        count = len(self.model.classes)
        return self.scores(x, np.arange(count)) if count and len(x) else np.zeros((len(x), count))

    @abstractmethod
    def distance(self, x: Array, position: int) -> float:
        """How far x [d] is from a class, in a measure that learning other classes cannot change."""

    @abstractmethod
    def learn(self, record: ClassRecord, material: Material, steps: int | None) -> Fit:
        """Fit the record's class. A record that has weights is added to."""

    @abstractmethod
    def ram(self, full: bool) -> RamUse:
        """Now, or with `max_classes` classes."""

    def full_file_bytes(self) -> int:
        """The most that the file can ever take."""
        model = self.model
        return full_bytes(self.sizing, model.dim, model.plan, model.max_classes)

    def tidied(self, model: Model, favoured_id: int | None = None) -> Model:
        """The last step of every change.

        Gives back any bytes borrowed beyond the plan, taking them from `favoured_id` last.
        """
        return model if model.classes else replace(model, shared=Weights())

    def refined(self, pool: Array) -> Model:
        """With what unlabelled vectors [n, d] of its classes add, not yet tidied."""
        raise Unsupported(f"{self.model.method} cannot learn from unlabeled images")

    def adopted(self, model: Model, records: Sequence[ClassRecord]) -> Model:
        """Another model with these classes of this one added to it, not yet tidied."""
        raise Unsupported(f"{self.model.method} classes cannot move to another model")

    def replanned(self, emptied: Model) -> Model:
        """This model's classes in `emptied`, which has a new budget and plan."""
        model = self.model
        needed = full_bytes(self.sizing, model.dim, model.plan, emptied.max_classes)
        if needed > emptied.budget_bytes:
            raise BudgetExceeded(
                f"{model.method} classes keep the size at which they were learned, and "
                f"{emptied.max_classes} of them need a budget of {needed} bytes"
            )
        return replace(model, budget_bytes=emptied.budget_bytes, max_classes=emptied.max_classes)
