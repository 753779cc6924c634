"""When an image belongs to no class."""

import math
from statistics import NormalDist, median

import numpy as np

from ..arrays import Array
from ..methods.head import HeldOut
from ..model.state import ClassRecord, Model, Reach

MIN_DISTANCE = 1e-6
TYPICAL = Reach(math.log(0.1), 0.25)  # for a first class that shows no variation at all
PRIOR_IMAGES = 4


def novelty(distance: float, reach: Reach) -> float:
    """Standard deviations beyond the class's usual unseen image."""
    return (math.log(max(distance, MIN_DISTANCE)) - reach.middle) / reach.deviation


def threshold(accept_rate: float) -> float:
    return NormalDist().inv_cdf(accept_rate) if accept_rate < 1 else math.inf


def estimate_reach(held_out: HeldOut, record: ClassRecord, model: Model, images: int) -> Reach:
    """The reach of `record` after a lesson of `images` more."""
    real, varied = held_out.distances[~held_out.varied], held_out.distances[held_out.varied]
    candidates = [_reach_of(real, record, images)] if record.images or _varies(real) else []
    if _varies(varied):  # It decides when the frames are nearly the same.
        candidates.append(_reach_of(varied, ClassRecord(0, ""), len(varied)))
    if candidates:
        return max(candidates, key=lambda reach: reach.middle + 2 * reach.deviation)
    others = [other.reach for other in model.classes] or [TYPICAL]
    return Reach(median(r.middle for r in others), median(r.deviation for r in others))


def _varies(distances: Array) -> bool:
    return len(distances) > 0 and distances.max() > MIN_DISTANCE


def _reach_of(distances: Array, record: ClassRecord, images: int) -> Reach:
    if not len(distances):
        return record.reach
    logs = np.log(np.maximum(distances, MIN_DISTANCE))
    count, middle, variance = len(logs), float(logs.mean()), float(logs.var())
    if record.images:
        share = images / (images + record.images)
        shift = middle - record.reach.middle
        variance = share * variance + (1 - share) * (record.reach.deviation**2 + share * shift**2)
        return Reach(record.reach.middle + share * shift, math.sqrt(variance))
    variance = (count * variance + PRIOR_IMAGES * TYPICAL.deviation**2) / (count - 1 + PRIOR_IMAGES)
    return Reach(middle, math.sqrt(variance * (1 + 1 / count)))
