"""When an image belongs to no class."""

import math
from statistics import NormalDist, median

import numpy as np

from ..arrays import Array
from ..methods.head import HeldOut
from ..model.state import ClassRecord, Model, Reach

MIN_DISTANCE = 1e-6
USUAL_DEVIATION = 0.2
PRIOR_IMAGES = 10
# One vector says nothing of how its class varies, so only what is plainly unlike it is refused.
UNKNOWN = Reach(math.log(0.6), 0.4)
# Altered copies of varied images lie a little further out than real images do.
ALTERED_MARGIN = 1.4
ALTERED_WIDENING = 1.7  # The world alters an object in more ways than a lesson's copies do.


def novelty(distance: float, reach: Reach) -> float:
    """Standard deviations beyond the class's usual unseen image."""
    return (distance / reach.distance - 1) / reach.deviation


def threshold(accept_rate: float) -> float:
    return NormalDist().inv_cdf(accept_rate) if accept_rate < 1 else math.inf


def estimate_reach(held_out: HeldOut, record: ClassRecord, model: Model, images: int) -> Reach:
    """The reach of `record` after a lesson of `images` more."""
    real, altered = (_measured(held_out.distances[held_out.varied == kind]) for kind in (0, 1))
    reach = real
    if altered and (not real or altered.distance > ALTERED_MARGIN * real.distance):
        # The frames are nearly the same, so only the copies show how the class varies.
        reach = Reach(altered.log_distance, ALTERED_WIDENING * altered.deviation)
    if record.images:
        return _blended(record.reach, reach, images / (images + record.images))
    return reach or _guessed(model)


def _measured(distances: Array) -> Reach | None:
    count = len(distances)
    if not count or (mean := float(distances.mean())) < MIN_DISTANCE:
        return None
    squares = float(np.square(distances / mean - 1).sum()) + PRIOR_IMAGES * USUAL_DEVIATION**2
    return Reach(math.log(mean), math.sqrt(squares / (count - 1 + PRIOR_IMAGES) * (1 + 1 / count)))


def _blended(old: Reach, new: Reach | None, share: float) -> Reach:
    if new is None:
        return old
    shift = new.distance - old.distance
    mean = old.distance + share * shift
    variance = (
        share * (new.distance * new.deviation) ** 2
        + (1 - share) * (old.distance * old.deviation) ** 2
        + share * (1 - share) * shift**2
    )
    return Reach(math.log(mean), math.sqrt(variance) / mean)


def _guessed(model: Model) -> Reach:
    """Two images of a class are twice as far apart, squared, as one is from the mean."""
    known = [record.reach for record in model.classes if record.images > 1]
    if not known:
        return UNKNOWN
    distance = 2 * median(reach.distance for reach in known)
    return Reach(math.log(distance), max(reach.deviation for reach in known))
