"""A class's density as stored bits, in one of three forms.

Bytes reserved for classes still to come are lent to the classes already there. When they are
needed back, classes step down a form; in the last, `max_classes` of them fit.
"""

import math
from dataclasses import replace
from enum import IntEnum

import numpy as np

from ...arrays import Array
from ...model.state import ClassRecord, Plan, Reach, Weights
from ...quantization import MAX_BITS, quantize
from .density import MAX_SPREAD, Density
from .shared import Shared, fits

POOLED = 4  # a flag beside the form: the class went into the shared layer
DRAFT_EXTRA_BITS = 2


class Form(IntEnum):
    FINE = 0  # for a class that is being added to, where a change may be tiny
    DRAFT = 1  # independent of the shared layer, which may still move
    PACKED = 2  # as the settled shared layer outputs it, where rounding hurts least


def form_of(record: ClassRecord) -> Form:
    return Form(record.weights.flags & ~POOLED)


def is_valid(record: ClassRecord, shared: Shared, plan: Plan) -> bool:
    match record.weights:
        case Weights((mean, factor), (spread,), flags) if flags & ~POOLED <= Form.PACKED:
            form = form_of(record)
            as_planned = (mean.bits, factor.bits) == (plan.mean_bits, plan.class_bits)
            return (
                (mean.rows, mean.width) == (2 if form is Form.FINE else 1, shared.dim)
                and fits(factor, plan.class_rank, shared.dim)
                and 0 <= spread <= MAX_SPREAD
                and (form is not Form.PACKED or (shared.settled and as_planned))
            )
    return False


def decode_mean(record: ClassRecord, shared: Shared) -> Array:
    mean: Array = record.weights.matrices[0].values().sum(axis=0)
    return shared.origin + shared.layer.inverse(mean) if form_of(record) is Form.PACKED else mean


def decode(record: ClassRecord, shared: Shared) -> Density:
    factor = record.weights.matrices[1].values()
    if form_of(record) is Form.PACKED:
        factor = shared.layer.inverse(factor)
    return Density(decode_mean(record, shared), factor, record.weights.numbers[0], record.images)


def encode(
    record: ClassRecord, density: Density, form: Form, shared: Shared, plan: Plan
) -> ClassRecord:
    mean, factor = density.mean[None], density.factor[: plan.class_rank]
    if form is Form.FINE:  # a second row holds what the first rounds away
        mean = np.vstack([mean, mean - quantize(mean, MAX_BITS).values()])
        mean_bits, bits = MAX_BITS, MAX_BITS
    elif form is Form.DRAFT:
        mean_bits, bits = MAX_BITS, min(MAX_BITS, plan.class_bits + DRAFT_EXTRA_BITS)
    else:
        mean, factor = shared.layer.forward(mean - shared.origin), shared.layer.forward(factor)
        mean_bits, bits = plan.mean_bits, plan.class_bits
    matrices = quantize(mean, mean_bits), quantize(factor, bits)
    flags = form | record.weights.flags & POOLED
    return replace(record, weights=Weights(matrices, (density.spread,), flags))


def widened(reach: Reach, exact: Density, rounded: Density) -> Reach:
    """Rounding moves a class away from its own images; its reach must grow by as much."""

    def mean_distance(density: Density) -> float:
        return float(
            density.distances(exact.mean) + density.distances(density.mean + exact.factor).sum()
        )

    growth = max(mean_distance(rounded) - mean_distance(exact), 0.0)
    return Reach(math.log(math.exp(reach.middle) + growth), reach.deviation)
