"""A class's density as stored bits, in one of three forms.

Bytes reserved for classes still to come are lent to the classes already there. When they are
needed back, classes step down a form; in the last, `max_classes` of them fit.
"""

import math
from dataclasses import replace
from enum import IntEnum

import numpy as np

from ...arrays import Array
from ...model.state import ClassRecord, Plan, Weights
from ...quantization import MAX_BITS, quantize
from . import tiers
from .density import MAX_SPREAD, Density
from .shared import Shared

POOLED = 4  # a flag beside the form: the class went into the shared layer
DRAFT_EXTRA_BITS = 2


class Form(IntEnum):
    FINE = 0  # for a class that is being added to, where a change may be tiny
    DRAFT = 1  # independent of the shared layer, which may still move
    PACKED = 2  # as the settled shared layer outputs it, where rounding hurts least


def form_of(record: ClassRecord) -> Form:
    return Form(record.weights.flags & ~POOLED)


def is_pooled(record: ClassRecord) -> bool:
    return bool(record.weights.flags & POOLED)


def flagged(record: ClassRecord, pooled: bool) -> ClassRecord:
    return replace(record, weights=replace(record.weights, flags=form_of(record) | POOLED * pooled))


def rank_of(record: ClassRecord) -> int:
    return sum(matrix.rows for matrix in record.weights.matrices[1:])


def evidence_of(record: ClassRecord) -> float:
    """Its labelled images, and what unlabelled ones were worth."""
    return record.weights.numbers[1]


def is_valid(record: ClassRecord, shared: Shared, plan: Plan) -> bool:
    match record.weights:
        case Weights((mean, top, bottom), (spread, evidence), flags) if (
            flags & ~POOLED <= Form.PACKED
        ):
            form = form_of(record)
            packed = form is Form.PACKED
            bits = plan.class_bits if packed else MAX_BITS
            return (
                (mean.rows, mean.width) == (2 if form is Form.FINE else 1, shared.dim)
                and tiers.fit_within((top, bottom), plan.class_rank, shared.dim, bits)
                and (not packed or (shared.settled and mean.bits == plan.mean_bits))
                and 0 <= spread <= MAX_SPREAD
                and 1 <= evidence <= 2**32
            )
    return False


def decode_mean(record: ClassRecord, shared: Shared) -> Array:
    mean: Array = record.weights.matrices[0].values().sum(axis=0)
    return shared.origin + shared.layer.inverse(mean) if form_of(record) is Form.PACKED else mean


def decode_white_mean(record: ClassRecord, shared: Shared) -> Array:
    mean: Array = record.weights.matrices[0].values().sum(axis=0)
    return mean if form_of(record) is Form.PACKED else shared.whitened(mean)


def decode(record: ClassRecord, shared: Shared) -> Density:
    factor = tiers.load(record.weights.matrices[1:])
    if form_of(record) is Form.PACKED:
        factor = shared.layer.inverse(factor)
    return Density(decode_mean(record, shared), factor, *record.weights.numbers)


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
        mean, factor = shared.whitened(mean), shared.layer.forward(factor)
        mean_bits, bits = plan.mean_bits, plan.class_bits
    matrices = quantize(mean, mean_bits), *tiers.store(factor, plan.class_rank, bits)
    flags = form | record.weights.flags & POOLED
    return replace(record, weights=Weights(matrices, (density.spread, density.images), flags))


def recoded(record: ClassRecord, old: Shared, form: Form, new: Shared, plan: Plan) -> ClassRecord:
    """Rounding moves a class away from its own images, so its reach grows by as much."""
    exact = decode(record, old)
    record = encode(record, exact, form, new, plan)

    def mean_distance(density: Density) -> float:
        return float(
            density.distances(exact.mean) + density.distances(density.mean + exact.factor).sum()
        )

    growth = max(mean_distance(decode(record, new)) - mean_distance(exact), 0.0)
    reach = replace(record.reach, log_distance=math.log(record.reach.distance + growth))
    return replace(record, reach=reach)
