"""The weights by name, and how they are stored.

Bytes reserved for classes still to come are lent to the classes already there. When they are
needed back, classes step down a form; in the last, `max_classes` of them fit.
"""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...arrays import Array
from ...flows.gaussian import AffineLayer, Moments
from ...model.limits import Shape
from ...model.state import ClassRecord, Model, Plan, Weights
from ...quantization import MAX_BITS, Quantized, quantize

NOISE_SHARE = 0.25  # σ², as a share of the class's mean variance
MIN_VARIANCE = 1e-6
MIN_SHRINKAGE = 0.1
SHRINKAGE = 0.5
DRAFT_EXTRA_BITS = 2
POOLED = 4  # a flag beside the form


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
        return cls(quantize(rows[:split], more_bits), quantize(rows[split:rank], bits))

    @property
    def rank(self) -> int:
        return self.top.rows + self.bottom.rows

    def values(self) -> Array:
        return np.vstack([self.top.values(), self.bottom.values()])


@dataclass(frozen=True, eq=False)
class SharedCovariance:
    """The within-class covariance, pooled over the classes, and the layer W that whitens it."""

    dim: int
    factor: Factor  # [M, d]
    centre: Quantized | None = None  # [1, d]; once it is set the covariance has settled
    total_variance: float = 0.0  # the trace, of which the factor holds only a part
    degrees_of_freedom: float = 0.0
    classes: float = 0.0  # how many were pooled, forgotten ones included

    @classmethod
    def empty(cls, dim: int) -> Self:
        return cls(dim, Factor.of(np.zeros((0, dim)), 0, MAX_BITS))

    @classmethod
    def read(cls, weights: Weights, dim: int) -> Self:
        match weights:
            case Weights((top, bottom), (variance, degrees, classes)):
                return cls(dim, Factor(top, bottom), None, variance, degrees, classes)
            case Weights((top, bottom, centre), (variance, degrees, classes)):
                return cls(dim, Factor(top, bottom), centre, variance, degrees, classes)
        raise ValueError("these are not the weights of a shared covariance")

    def weights(self) -> Weights:
        matrices = (*self.factor, self.centre) if self.centre else (*self.factor,)
        return Weights(matrices, (self.total_variance, self.degrees_of_freedom, self.classes))

    @property
    def settled(self) -> bool:
        return self.centre is not None

    @cached_property
    def layer(self) -> AffineLayer:
        factor = self.factor.values()
        gram, variance = factor @ factor.T, max(self.total_variance, MIN_VARIANCE)
        left_out = max(variance - float(gram.trace()), 0.0)
        # Few images, spread over many directions, give a covariance that needs more shrinkage.
        degrees = max(self.degrees_of_freedom, 1.0)
        concentration = float(np.square(gram).sum()) / variance**2
        directions = 1 / max(concentration - 1 / degrees, concentration / 4, 1 / self.dim)
        shrinkage = max(MIN_SHRINKAGE, SHRINKAGE * directions / math.sqrt(degrees))
        return AffineLayer.whitening(factor, (left_out + shrinkage * variance) / self.dim, gram)

    @cached_property
    def whitened_variance(self) -> float:
        """`total_variance` as it comes out of the layer."""
        kept = np.vecdot(self.layer.basis, self.layer.basis)
        left_out = max(self.total_variance - float(kept.sum()), 0.0)
        return (float((kept / self.layer.stretch**2).sum()) + left_out) / self.layer.sigma**2

    @cached_property
    def origin(self) -> Array:
        """What packed means are measured from."""
        origin: Array = self.centre.values()[0] if self.centre else np.zeros(self.dim, np.float32)
        return origin

    def whitened(self, means: Array) -> Array:  # [..., d]
        return self.layer.forward(means - self.origin)


@dataclass(frozen=True)
class ClassGaussian:
    """One class by itself, with the covariance σ²·I + factorᵀ·factor."""

    mean: Array  # [d]
    factor: Array  # [r, d], near orthogonal, longest first
    total_variance: float  # the mean squared distance of the images from their mean
    count: float  # its labelled images, and what unlabeled ones were worth

    @cached_property
    def layer(self) -> AffineLayer:
        return AffineLayer.whitening(self.factor, noise_variance(self))


def noise_variance(of: ClassGaussian | Moments) -> float:
    """σ², the variance of a class in the directions that its factor leaves out."""
    return NOISE_SHARE * max(of.total_variance, MIN_VARIANCE) / len(of.mean)


class Form(IntEnum):
    FINE = 0  # for a class that is being added to, where a change may be tiny
    DRAFT = 1  # independent of the shared layer, which may still move
    PACKED = 2  # as the settled shared layer outputs it, where rounding hurts least


@dataclass(frozen=True)
class StoredClass:
    """A `ClassGaussian` after rounding."""

    form: Form
    pooled: bool  # it went into the shared covariance
    mean_rows: Quantized  # [1, d]; in the fine form a second row holds what the first rounds away
    factor: Factor
    total_variance: float
    count: float

    @classmethod
    def of(
        cls, gaussian: ClassGaussian, form: Form, pooled: bool, shared: SharedCovariance, plan: Plan
    ) -> Self:
        mean, rows = gaussian.mean[None], gaussian.factor[: plan.class_rank]
        if form is Form.FINE:
            mean = np.vstack([mean, mean - quantize(mean, MAX_BITS).values()])
            mean_bits, bits = MAX_BITS, MAX_BITS
        elif form is Form.DRAFT:
            mean_bits, bits = MAX_BITS, min(MAX_BITS, plan.class_bits + DRAFT_EXTRA_BITS)
        else:
            mean, rows = shared.whitened(mean), shared.layer.forward(rows)
            mean_bits, bits = plan.mean_bits, plan.class_bits
        rounded = quantize(mean, mean_bits), Factor.of(rows, plan.class_rank, bits)
        return cls(form, pooled, *rounded, gaussian.total_variance, gaussian.count)

    @classmethod
    def read(cls, weights: Weights) -> Self:
        (mean, top, bottom), (variance, count) = weights.matrices, weights.numbers
        form, pooled = Form(weights.flags & ~POOLED), bool(weights.flags & POOLED)
        return cls(form, pooled, mean, Factor(top, bottom), variance, count)

    def weights(self) -> Weights:
        flags = self.form | POOLED * self.pooled
        return Weights((self.mean_rows, *self.factor), (self.total_variance, self.count), flags)

    @cached_property
    def stored_mean(self) -> Array:
        """[d], already whitened if the class is packed."""
        mean: Array = self.mean_rows.values().sum(axis=0)
        return mean

    def mean(self, shared: SharedCovariance) -> Array:
        if self.form is Form.PACKED:
            return shared.origin + shared.layer.inverse(self.stored_mean)
        return self.stored_mean

    def gaussian(self, shared: SharedCovariance) -> ClassGaussian:
        rows = self.factor.values()
        if self.form is Form.PACKED:
            rows = shared.layer.inverse(rows)
        return ClassGaussian(self.mean(shared), rows, self.total_variance, self.count)


def class_of(record: ClassRecord) -> StoredClass:
    return record.weights.decoded(StoredClass.read)


def shared_of(model: Model) -> SharedCovariance:
    if model.shared == Weights():
        return SharedCovariance.empty(model.dim)
    return model.shared.decoded(SharedCovariance.read, model.dim)


def with_shared(model: Model, shared: SharedCovariance) -> Model:
    """Equal weights are left in place, and with them all that was decoded from them."""
    weights = shared.weights()
    return model if weights == model.shared else replace(model, shared=weights)
