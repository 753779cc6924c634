"""The layer that all classes share: it whitens their pooled within-class covariance."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from ...arrays import Array
from ...flows.gaussian import AffineLayer, Moments, principal_rows
from ...model.state import Plan, Weights
from ...quantization import MAX_BITS, Quantized, quantize
from . import tiers
from .density import MAX_SPREAD, MIN_SPREAD

# Rounding again at every lesson adds up, so the layer is kept finer than planned while it moves.
MOVING_BITS = 6
MIN_SHRINKAGE = 0.1
SHRINKAGE = 0.5

# Revisions of a model that have the same layer unpack it once.
_in_use: "WeakValueDictionary[Weights, Shared]" = WeakValueDictionary()


@dataclass(frozen=True)
class Shared:
    dim: int
    factor: tuple[Quantized, Quantized]  # [M, d]; factorᵀ·factor is the top of the covariance
    centre: Quantized | None = None  # [1, d]; once it is set the layer has settled
    spread: float = 0.0  # the covariance's trace
    freedom: float = 0.0  # its degrees of freedom
    classes: float = 0.0  # how many went into it, forgotten ones included

    @classmethod
    def read(cls, weights: Weights, dim: int) -> "Shared":
        if not weights.matrices:
            return cls(dim, tiers.store(np.zeros((0, dim)), 0, MAX_BITS))
        top, bottom, *centre = weights.matrices
        shared = cls(dim, (top, bottom), centre[0] if centre else None, *weights.numbers)
        return _in_use.setdefault(weights, shared)

    @staticmethod
    def is_valid(weights: Weights, dim: int, plan: Plan) -> bool:
        match weights:
            case Weights((), ()):
                return True
            case Weights((top, bottom, *centre), (spread, freedom, classes)):
                bits = plan.shared_bits if centre else MAX_BITS
                return (
                    tiers.fit_within((top, bottom), plan.shared_rank, dim, bits)
                    and [(row.rows, row.width) for row in centre] in ([], [(1, dim)])
                    and 0 <= spread <= MAX_SPREAD
                    and min(freedom, classes) >= 0
                )
        return False

    def weights(self) -> Weights:
        matrices = self.factor if self.centre is None else (*self.factor, self.centre)
        return Weights(matrices, (self.spread, self.freedom, self.classes))

    @property
    def settled(self) -> bool:
        return self.centre is not None

    @cached_property
    def layer(self) -> AffineLayer:
        factor = tiers.load(self.factor)
        gram, spread = factor @ factor.T, max(self.spread, MIN_SPREAD)
        left_out = max(spread - float(gram.trace()), 0.0)
        # Few images, spread over many directions, give a covariance that deserves less trust.
        freedom = max(self.freedom, 1.0)
        concentration = float(np.square(gram).sum()) / spread**2
        directions = 1 / max(concentration - 1 / freedom, concentration / 4, 1 / self.dim)
        shrinkage = max(MIN_SHRINKAGE, SHRINKAGE * directions / math.sqrt(freedom))
        return AffineLayer.whitening(factor, (left_out + shrinkage * spread) / self.dim, gram)

    @cached_property
    def white_spread(self) -> float:
        """The within-class spread, as it comes out of the layer."""
        kept = np.vecdot(self.layer.basis, self.layer.basis)
        left_out = max(self.spread - float(kept.sum()), 0.0)
        return (float((kept / self.layer.stretch**2).sum()) + left_out) / self.layer.sigma**2

    @cached_property
    def origin(self) -> Array:
        """What packed means are measured from."""
        origin: Array = self.centre.values()[0] if self.centre else np.zeros(self.dim, np.float32)
        return origin

    def whitened(self, means: Array) -> Array:  # [..., d]
        return self.layer.forward(means - self.origin)

    def pull(self, rows: Array) -> Array:  # [..., d]
        """W·W·row, whose product with x is that of the two as the layer outputs them."""
        layer = self.layer
        pull: Array = rows - (rows @ layer.basis.T * layer.damping**2) @ layer.basis
        return pull / np.float32(layer.sigma**2)

    def moments(self, freedom: float) -> Moments:
        """Scatter of this shape, as much as `freedom` vectors would have."""
        rows = tiers.load(self.factor) * math.sqrt(freedom)
        return Moments(freedom, np.zeros(self.dim, np.float32), rows, self.spread * freedom)

    def pooled(self, moments: Moments, freedom: float, plan: Plan) -> "Shared":
        """With more within-class scatter. Not for a settled layer."""
        if not freedom:
            return self
        total = self.freedom + freedom
        # This is a lesson's peak in RAM, so nothing is held beside the stack.
        kept = math.sqrt(self.freedom / total)
        rows = np.vstack([tiers.load(self.factor) * kept, moments.rows / math.sqrt(total)])
        rows = principal_rows(rows, plan.shared_rank)
        return replace(
            self,
            factor=tiers.store(rows, plan.shared_rank, max(MOVING_BITS, plan.shared_bits)),
            spread=(self.spread * self.freedom + moments.scatter) / total,
            freedom=total,
        )

    def loosened(self, plan: Plan) -> "Shared":
        """Free to move again, under a new plan."""
        bits = max(MOVING_BITS, plan.shared_bits)
        factor = tiers.store(tiers.load(self.factor), plan.shared_rank, bits)
        return replace(self, factor=factor, centre=None)

    def settle(self, means: Array, plan: Plan) -> "Shared":
        """Round to the planned size, and fix the frame in which classes will be packed."""
        factor = tiers.store(tiers.load(self.factor), plan.shared_rank, plan.shared_bits)
        centre = quantize(means.mean(axis=0, keepdims=True), MAX_BITS)
        return replace(self, factor=factor, centre=centre)
