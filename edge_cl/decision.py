"""From scores to a decision: how sure it is, and whether the image belongs to no class."""

import math
from statistics import NormalDist, median

import numpy as np

from .arrays import Array
from .methods.head import HeldOut
from .model.state import SHARPNESS_STEPS, ClassRecord, Model, Reach, as_stored

MIN_DISTANCE = 1e-6
USUAL_DEVIATION = 0.2
PRIOR_IMAGES = 10
FADING, SETTLED_IMAGES = 3, 5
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
    real, altered = (held_out.distances[held_out.varied == kind] for kind in (False, True))
    distances, widening = real, 1.0
    if _mean(altered) > ALTERED_MARGIN * _mean(real):
        # The frames are nearly the same, so only the copies show how the class varies.
        distances, widening = altered, ALTERED_WIDENING
    mean, count = _mean(distances), len(distances)
    if mean < MIN_DISTANCE:
        return record.reach if record.images else _guessed(model)
    if record.images >= SETTLED_IMAGES and mean < record.reach.distance / 2:
        return record.reach  # A tight lesson does not make the class's earlier images any nearer.
    variance = float(distances.var()) * widening**2
    usual = widening * max(USUAL_DEVIATION, math.sqrt(3 / model.dim))  # few features scatter more
    if record.images:
        # Earlier lessons were judged by a class that knew less, so they fade faster than by count.
        old, kept = record.reach, ((record.images - 1) / (record.images - 1 + images)) ** FADING
        shift = mean - old.distance
        variance = (1 - kept) * (variance + kept * shift**2) + kept * (
            old.distance * old.deviation
        ) ** 2
        mean -= kept * shift
        least = usual * math.sqrt(_doubt(record.images + images) - 0.75)
        return Reach(math.log(mean), max(math.sqrt(variance) / mean, least))
    squares = count * variance / mean**2 + PRIOR_IMAGES * usual**2
    return Reach(math.log(mean), math.sqrt(squares / (count - 1 + PRIOR_IMAGES) * _doubt(count)))


def _mean(distances: Array) -> float:
    return float(distances.mean()) if len(distances) else 0.0


def _doubt(count: int) -> float:
    """The growth in variance from knowing a mean by so few distances, which share their images."""
    return 1 + 1 / count + 6 / count**2


def _guessed(model: Model) -> Reach:
    """Two images of a class are twice as far apart, squared, as one is from the mean."""
    known = [record.reach for record in model.classes if record.images > 1]
    if not known:
        return UNKNOWN
    distance = 2 * median(reach.distance for reach in known)
    return Reach(math.log(distance), max(reach.deviation for reach in known))


SHARPNESS = np.geomspace(3, 400, SHARPNESS_STEPS, dtype=np.float32)
PRIOR_LOSS = np.log(SHARPNESS / 30) ** 2
TAIL = 3  # odds fall as this power of the gap in score: real classes have strays
MEMORY = 0.97  # a lesson; older lessons were judged against fewer classes


def probabilities(scores: Array, sharpness: float | Array) -> Array:  # [..., classes]
    best = scores.min(axis=-1, keepdims=True)
    odds = (1 + (scores - best) / np.maximum(np.abs(best), 1.0) * (sharpness / TAIL)) ** -TAIL
    shares: Array = odds / odds.sum(axis=-1, keepdims=True)
    return shares


def best_sharpness(calibration: tuple[float, ...]) -> float:
    losses = np.array(calibration) + PRIOR_LOSS
    weights = np.exp(losses.min() - losses)
    return float(np.exp(weights @ np.log(SHARPNESS) / weights.sum()))


def recalibrated(calibration: tuple[float, ...], own: Array, rivals: Array) -> tuple[float, ...]:
    """With the held-out scores of one more lesson: [n] and [n, other classes]."""
    if not rivals.size:
        return calibration
    scores = np.column_stack([own, rivals]).astype(np.float32)
    confidence = probabilities(scores, SHARPNESS[:, None, None]).max(axis=-1).clip(1e-3, 1 - 1e-3)
    right = own <= rivals.min(axis=1)
    losses = -np.log(np.where(right, confidence, 1 - confidence)).sum(axis=1)
    total = MEMORY * np.array(calibration) + losses
    return as_stored(total - total.min())
