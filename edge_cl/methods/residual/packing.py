"""The weights of one view by name, and how they are stored.

Bytes reserved for classes still to come are lent to the classes already there. When they are
needed back, classes step down a form; in the last, `max_classes` of them fit.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np

from ...arrays import Array
from ...flows.gaussian import AffineLayer, Moments
from ...model.limits import Shape
from ...model.state import ClassRecord, Model, Plan, Weights
from ...quantization import (
    MAX_BITS,
    MIN_BITS,
    Quantized,
    quantize,
    rotated,
    stacked_values,
    unrotated,
)

# These three have rows in `python -m benchmarks.ablation`. Saved models depend on them.
NOISE_SHARE = 0.25  # σ², as a share of the class's mean variance
MIN_SHRINKAGE = 0.1
SHRINKAGE = 0.5

MIN_VARIANCE = 1e-6  # keeps a class of one image finite
DRAFT_EXTRA_BITS = 2  # A draft will be rounded again. Two more bits leave 1/16 of that error.
FORM, LATE, ROUNDED = 3, 4, 8  # a class's flags


class Factor(NamedTuple):
    """F [k, d], where Fᵀ·F is the top of a covariance. Its longest rows get two more bits."""

    top: Quantized
    bottom: Quantized

    @staticmethod
    def shapes(rank: int, dim: int, bits: int) -> list[Shape]:
        return [(rank // 4, dim, min(bits + 2, MAX_BITS)), (rank - rank // 4, dim, bits)]

    @classmethod
    def of(cls, rows: Array, rank: int, bits: int) -> Self:
        """The first `rank` rows, or all if there are fewer."""
        (split, _, more_bits), _ = cls.shapes(rank, rows.shape[1], bits)
        rows = rotated(rows[:rank])
        return cls(quantize(rows[:split], more_bits), quantize(rows[split:], bits))

    @property
    def rank(self) -> int:
        return self.top.rows + self.bottom.rows

    def values(self) -> Array:
        return unrotated(np.vstack([self.top.values(), self.bottom.values()]))


@dataclass(frozen=True, eq=False)
class Covariance:
    """A within-class covariance, pooled over some classes."""

    factor: Factor  # [M, d]
    total_variance: float = 0.0  # the trace, of which the factor holds only a part
    degrees_of_freedom: float = 0.0

    @classmethod
    def empty(cls, dim: int) -> Self:
        nothing = Quantized(0, dim, MIN_BITS, b"")
        return cls(Factor(nothing, nothing))

    @cached_property
    def layer(self) -> AffineLayer:
        return shrunk_layer(self.factor.values(), self.total_variance, self.degrees_of_freedom)


def shrunk_layer(factor: Array, total_variance: float, degrees_of_freedom: float) -> AffineLayer:
    """Few images, spread over many directions, give a covariance that needs more shrinkage."""
    gram, variance, dim = factor @ factor.T, max(total_variance, MIN_VARIANCE), factor.shape[1]
    left_out = max(variance - float(gram.trace()), 0.0)
    # The directions are counted as (tr Σ)² / tr Σ². A sample overstates tr Σ² by (tr Σ)² / n.
    degrees = max(degrees_of_freedom, 1.0)
    concentration = float(np.square(gram).sum()) / variance**2
    directions = 1 / max(concentration - 1 / degrees, concentration / 4, 1 / dim)
    shrinkage = max(MIN_SHRINKAGE, SHRINKAGE * directions / math.sqrt(degrees))
    return AffineLayer.whitening(factor, (left_out + shrinkage * variance) / dim, gram)


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates in which classes are packed. It never moves, so they are rounded once."""

    covariance: Covariance
    centre: Quantized  # [1, d]

    @cached_property
    def origin(self) -> Array:
        return unrotated(self.centre.values()[0])


# Revisions of a model share their frame, so that it is decomposed and held in RAM once.
_frames = WeakValueDictionary[tuple[object, ...], Frame]()


@dataclass(frozen=True, eq=False)
class Shared:
    """What the classes share: their pooled covariance, and the layer W that whitens it.

    When the first class is packed, the covariance so far settles and becomes the frame. Classes
    that come later are pooled into a new one, and W whitens the mixture of the two.
    """

    moving: Covariance
    classes: float = 0.0  # how many went into `moving`, forgotten ones included
    frame: Frame | None = None
    late_share: float = 0.0  # of `moving` in the mixture

    @classmethod
    def read(cls, weights: Weights) -> Self:
        match weights:
            case Weights((top, bottom), (variance, degrees, classes)):
                return cls(Covariance(Factor(top, bottom), variance, degrees), classes)
            case Weights(
                (top, bottom, settled_top, settled_bottom, centre),
                (variance, degrees, classes, settled_variance, settled_degrees, share),
            ):
                settled = Factor(settled_top, settled_bottom), settled_variance, settled_degrees
                frame = _frames.setdefault((settled, centre), Frame(Covariance(*settled), centre))
                moving = Covariance(Factor(top, bottom), variance, degrees)
                return cls(moving, classes, frame, share)
        raise ValueError("these are not the weights of a shared covariance")

    def weights(self) -> Weights:
        moving = self.moving
        matrices = [*moving.factor]
        numbers = [moving.total_variance, moving.degrees_of_freedom, self.classes]
        if self.frame:
            settled = self.frame.covariance
            matrices += [*settled.factor, self.frame.centre]
            numbers += [settled.total_variance, settled.degrees_of_freedom, self.late_share]
        return Weights(tuple(matrices), tuple(numbers))

    @cached_property
    def _parts(self) -> list[tuple[float, Covariance]]:
        if not self.frame:
            return [(1.0, self.moving)]
        share = self.late_share if self.moving.degrees_of_freedom else 0.0
        parts = (1 - share, self.frame.covariance), (share, self.moving)
        return [part for part in parts if part[0]]

    @property
    def total_variance(self) -> float:
        return sum(share * part.total_variance for share, part in self._parts)

    @property
    def degrees_of_freedom(self) -> float:
        """Of one sample that is as noisy as the mixture."""
        if len(self._parts) == 1:
            return self._parts[0][1].degrees_of_freedom
        return 1 / sum(share**2 / max(part.degrees_of_freedom, 1) for share, part in self._parts)

    @cached_property
    def layer(self) -> AffineLayer:
        if len(self._parts) == 1:
            return self._parts[0][1].layer
        (settled_share, settled), (share, moving) = self._parts
        factor = np.vstack([settled.layer.basis, moving.factor.values()])
        factor[: settled.factor.rank] *= settled_share**0.5
        factor[settled.factor.rank :] *= share**0.5
        return shrunk_layer(factor, self.total_variance, self.degrees_of_freedom)

    @cached_property
    def whitened_variance(self) -> float:
        """`total_variance` as it comes out of the layer."""
        kept = np.vecdot(self.layer.basis, self.layer.basis)
        left_out = max(self.total_variance - float(kept.sum()), 0.0)
        return (float((kept / self.layer.stretch**2).sum()) + left_out) / self.layer.sigma**2


class Trained(NamedTuple):
    """What Adam sets in one view of a class."""

    log_gain: float = 0.0  # on the class's own factor, and so on V_t
    log_weight: float = 0.0  # of this view among the others


UNTRAINED = Trained()


@dataclass(frozen=True)
class ClassGaussian:
    """One class by itself, with the covariance σ²·I + factorᵀ·factor."""

    mean: Array  # [d]
    factor: Array  # [r, d], near orthogonal, longest first
    total_variance: float  # the mean squared distance of the images from their mean
    count: float  # its labelled images, and what unlabeled ones were worth
    trained: Trained = UNTRAINED

    @cached_property
    def layer(self) -> AffineLayer:
        return AffineLayer.whitening(self.factor, noise_variance(self))


def noise_variance(of: ClassGaussian | Moments) -> float:
    """σ², the variance of a class in the directions that its factor leaves out."""
    return NOISE_SHARE * max(of.total_variance, MIN_VARIANCE) / len(of.mean)


class Form(IntEnum):
    FINE = 0  # for a class that is being added to, where a change may be tiny
    DRAFT = 1  # independent of the shared layer, which may still move
    PACKED = 2  # in the frame, where rounding hurts least


@dataclass(frozen=True)
class StoredClass:
    """A `ClassGaussian` after rounding."""

    form: Form
    mean_rows: Quantized  # [1, d]; in the fine form a second row holds what the first rounds away
    factor: Factor
    total_variance: float
    count: float
    trained: Trained
    late: bool = False  # it came after the frame
    rounded: bool = False  # it has been packed, and its limit allows for that

    @classmethod
    def of(
        cls, gaussian: ClassGaussian, form: Form, plan: Plan, frame: Frame | None = None
    ) -> Self:
        mean, rows = gaussian.mean[None], gaussian.factor[: plan.class_rank]
        if form is Form.FINE:
            mean = np.vstack([mean, mean - unrotated(quantize(rotated(mean), MAX_BITS).values())])
            mean_bits, bits = MAX_BITS, MAX_BITS
        elif form is Form.DRAFT:
            # Outside the frame, most of a mean is what all classes have in common.
            mean_bits, bits = MAX_BITS, min(plan.class_bits + DRAFT_EXTRA_BITS, MAX_BITS)
        else:
            assert frame
            layer = frame.covariance.layer
            mean, rows = layer.forward(mean - frame.origin), layer.forward(rows)
            mean_bits, bits = plan.mean_bits, plan.class_bits
        rounded = quantize(rotated(mean), mean_bits), Factor.of(rows, plan.class_rank, bits)
        return cls(form, *rounded, gaussian.total_variance, gaussian.count, gaussian.trained)

    @classmethod
    def read(cls, weights: Weights) -> Self:
        (mean, top, bottom), (variance, count, *trained) = weights.matrices, weights.numbers
        if len(trained) not in (1, 2):
            raise ValueError("these are not the weights of a class")
        form, late, rounded = (weights.flags & flag for flag in (FORM, LATE, ROUNDED))
        parts = mean, Factor(top, bottom), variance, count, Trained(*trained)
        return cls(Form(form), *parts, bool(late), bool(rounded))

    def weights(self) -> Weights:
        # A lone view has no weight to store.
        trained = self.trained if self.trained.log_weight else self.trained[:1]
        numbers = self.total_variance, self.count, *trained
        flags = self.form | LATE * self.late | ROUNDED * self.rounded
        return Weights((self.mean_rows, *self.factor), numbers, flags)

    def gaussian(self, shared: Shared, mean: Array | None = None) -> ClassGaussian:
        """`mean`, if `means_of` has given it already."""
        mean, rows = means_of([self], shared)[0] if mean is None else mean, self.factor.values()
        if shared.frame and self.form is Form.PACKED:
            rows = shared.frame.covariance.layer.inverse(rows)
        return ClassGaussian(mean, rows, self.total_variance, self.count, self.trained)


def means_of(classes: Sequence[StoredClass], shared: Shared) -> Array:  # [c, d]
    means = np.zeros((len(classes), shared.moving.factor.top.width), np.float32)
    alike = defaultdict(list)
    for at, stored in enumerate(classes):
        alike[stored.mean_rows.rows, stored.mean_rows.bits].append(at)
    for places in alike.values():
        means[places] = stacked_values([classes[at].mean_rows for at in places]).sum(axis=1)
    means, packed = unrotated(means), [stored.form is Form.PACKED for stored in classes]
    if shared.frame and any(packed):
        means[packed] = shared.frame.origin + shared.frame.covariance.layer.inverse(means[packed])
    return means


def views_of(record: ClassRecord) -> list[StoredClass]:
    """They have the same form, count and flags."""
    return [weights.decoded(StoredClass.read) for weights in record.weights]


def with_views(record: ClassRecord, views: Sequence[StoredClass]) -> ClassRecord:
    return replace(record, weights=tuple(stored.weights() for stored in views))


def shared_of(model: Model) -> list[Shared]:
    if not model.shared:
        return [Shared(Covariance.empty(width)) for width in model.widths]
    return [weights.decoded(Shared.read) for weights in model.shared]


def with_shared(model: Model, views: Sequence[Shared]) -> Model:
    """Equal weights are left in place, and with them all that was decoded from them."""
    weights = tuple(shared.weights() for shared in views)
    return model if weights == model.shared else replace(model, shared=weights)


def plans_of(model: Model) -> list[Plan]:
    return [plan for _, plan in model.plan.of_views(model.views)]
