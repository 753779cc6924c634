"""What every method offers: a model's weights, ready to score and to learn."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

from ..arrays import Array
from ..errors import Unsupported
from ..flows.moments import Moments
from ..model.accounting import Sizing
from ..model.state import ClassRecord, Model
from .material import Material


class HeldOut(NamedTuple):
    """A lesson's vectors, each judged by a flow that was fitted without it."""

    distances: Array  # [n] as `Head.distance` gives them
    varied: Array  # [n] bool: an altered copy of an image, not an image
    rivals: Array  # [n, classes] scores of the classes that the model had
    own: Array  # [n] scores of the class being taught


@dataclass(frozen=True)
class Fit:
    model: Model  # may be over budget until `Head.within_budget`
    loss_before: float
    loss_after: float
    held_out: HeldOut


class Head(ABC):
    sizing: ClassVar[Sizing]
    sample_size: ClassVar[int]  # vectors of a lesson to keep until it is committed

    def __init__(self, model: Model) -> None:
        self.model = model

    def successor(self, model: Model) -> Self:
        """The head of a changed model. It may share what is already unpacked."""
        return type(self)(model)

    @staticmethod
    @abstractmethod
    def has_valid_weights(model: Model) -> bool:
        """Whether weights read from a file have the shapes and ranges that the method makes."""

    @abstractmethod
    def scores(self, x: Array, among: Array) -> Array:
        """−2·log-likelihood up to a constant, [n, len(among)], for x [n, d] and class positions."""

    @abstractmethod
    def distance(self, x: Array, position: int) -> float:
        """How far x [d] is from a class, in a measure that learning other classes cannot change."""

    @abstractmethod
    def learn(self, record: ClassRecord, material: Material, steps: int | None) -> Fit:
        """Fit the record's class. A record that has weights is added to."""

    def within_budget(self, model: Model, favoured_id: int | None = None) -> Model:
        """Give back any bytes borrowed beyond the plan, taking them from `favoured_id` last."""
        return model

    def class_moments(self, position: int) -> Moments:
        """What a class remembers of its images."""
        raise Unsupported(f"this operation needs the residual method, not {self.model.method}")
