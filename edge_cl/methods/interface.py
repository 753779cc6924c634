"""What every method offers: functions from a model to a changed one, and a scorer of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..arrays import Array
from ..model.limits import Sizing
from ..model.state import ClassRecord, Model
from .training_set import Distances, HeldOut, TrainingSet

if TYPE_CHECKING:
    from numpy.random import Generator

# The odds of a class are (1 + gap · sharpness / TAIL) ** −TAIL, where the gap is its score less the
# best, over the best. Real classes have strays, so odds fall as a power, not as an exponential.
TAIL = 3
SHARPNESS = 30  # until lessons have shown better; the middle of what they show on real sets

Records = Sequence[ClassRecord]


class Scorer(Protocol):
    """Of prepared features. A class's position is its place in `Model.classes`."""

    def scores(self, x: Array, among: Array) -> Array:
        """−2·log-likelihood up to a constant, [n, len(among)], for x [n, d] and class positions.

        A row's scores do not depend on the other rows.
        """

    def distances(self, x: Array, position: int) -> Distances:
        """How far x [n, d] is from one class. This is what "none of these" goes by."""


class Fit(NamedTuple):
    model: Model
    loss_before: float
    loss_after: float
    held_out: HeldOut | None  # None if the lesson is too small to hold anything out


class Sampler(NamedTuple):
    # So many prepared vectors [n, d] that could be images of the class.
    draw: Callable[[Model, ClassRecord, int, "Generator"], Array]
    # The first class, weighing as many images as the second.
    counted_as: Callable[[ClassRecord, ClassRecord], ClassRecord]


@dataclass(frozen=True)
class Method:
    """The models that these functions return may be over budget: the commit compacts them."""

    sizing: Sizing
    sample_size: int  # vectors of a lesson to keep until it is committed
    scorer: Callable[[Model], Scorer]  # the model has at least one class
    # Fits the record's class in so many Adam steps. A record that has images is added to.
    learn: Callable[[Model, ClassRecord, TrainingSet, int | None], Fit]
    # Refines the classes from unlabeled vectors [n, d].
    learn_unlabeled: Callable[[Model, Array], Model] | None = None
    # Takes classes of the second model into the first: some as they are, and some combined with
    # the class of their id.
    import_classes: Callable[[Model, Records, Records, Model], Model] | None = None
    # A class's count and its mean [d]. A method that can add to a class must have this.
    mean_of: Callable[[Model, ClassRecord], tuple[float, Array]] | None = None
    sampler: Sampler | None = None
