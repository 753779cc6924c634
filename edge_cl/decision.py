"""From scores to a decision: how sure it is, and whether the image belongs to no class."""

import math
from statistics import NormalDist, median
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .methods.interface import Scorer
from .methods.training_set import HeldOut
from .model.state import SHARPNESS_STEPS, ClassRecord, DistanceStats, Model, as_stored

LEAD_WEIGHT = 10

# Likelihoods in hundreds of dimensions are far too sure of themselves. Every lesson tries a range
# of sharpnesses on its held-out images, and the model keeps a running loss for each.
SHARPNESS = np.geomspace(3, 400, SHARPNESS_STEPS, dtype=np.float32)
PRIOR_LOSS = np.log(SHARPNESS / 30) ** 2
TAIL = 3  # odds fall as this power of the gap in score: real classes have strays
MEMORY = 0.97  # a lesson; older lessons were judged against fewer classes

MIN_DISTANCE = 1e-6
USUAL_DEVIATION = 0.2
PRIOR_IMAGES = 10
FADING, SETTLED_IMAGES = 3, 5
# One vector says nothing of how its class varies, so only what is plainly unlike it is refused.
UNKNOWN = DistanceStats(math.log(0.6), 0.4)
# Altered copies of varied images lie a little further out than real images do.
ALTERED_MARGIN = 1.4
ALTERED_WIDENING = 1.7  # The world alters an object in more ways than a lesson's copies do.


class Decision(NamedTuple):
    record: ClassRecord  # the nearest class
    accepted: bool
    confidence: float
    novelty: float
    probabilities: Array  # [len(among)]


class DecisionRule:
    def __init__(self, model: Model, accept_rate: float) -> None:
        self._classes = model.classes
        self.sharpness = _best_sharpness(model.calibration)
        self.threshold = NormalDist().inv_cdf(accept_rate) if accept_rate < 1 else math.inf

    def __call__(self, scorer: Scorer, x: Array, among: Array) -> Decision:  # [d], positions
        scores = scorer.scores(x[None], among)[0]
        shares = _probabilities(scores, self.sharpness)
        best = int(shares.argmax())
        record, confidence = self._classes[among[best]], float(shares[best])
        usual = record.distances
        z_score = (scorer.distance(x, among[best]) / usual.mean - 1) / usual.deviation
        # Doubt, and a small lead over the other classes, hint at something untaught. They are
        # no reason to reject: learning a similar class would then get a known one rejected.
        mean_score = float(scores.mean())
        lead = min((mean_score - float(scores[best])) / max(abs(mean_score), 1.0), 1.0)
        novelty = z_score - math.log(confidence) - LEAD_WEIGHT * lead
        return Decision(record, z_score <= self.threshold, confidence, novelty, shares)


def calibrate(
    held_out: HeldOut, record: ClassRecord, model: Model, images: int
) -> tuple[DistanceStats, tuple[float, ...]]:
    """The class's `distances` and the model's `calibration`, after a lesson of `images` more."""
    return _distance_stats(held_out, record, model, images), _losses(model.calibration, held_out)


def _distance_stats(
    held_out: HeldOut, record: ClassRecord, model: Model, images: int
) -> DistanceStats:
    real, altered = (held_out.distances[held_out.augmented == kind] for kind in (False, True))
    distances, widening = real, 1.0
    if _mean(altered) > ALTERED_MARGIN * _mean(real):
        # The frames are nearly the same, so only the copies show how the class varies.
        distances, widening = altered, ALTERED_WIDENING
    mean, count = _mean(distances), len(distances)
    if mean < MIN_DISTANCE:
        return record.distances if record.images else _guessed(model)
    if record.images >= SETTLED_IMAGES and mean < record.distances.mean / 2:
        return (
            record.distances
        )  # A tight lesson does not make the class's earlier images any nearer.
    variance = float(distances.var()) * widening**2
    usual = widening * max(USUAL_DEVIATION, math.sqrt(3 / model.dim))  # few features scatter more
    if record.images:
        # Earlier lessons were judged by a class that knew less, so they fade faster than by count.
        old, kept = record.distances, ((record.images - 1) / (record.images - 1 + images)) ** FADING
        shift = mean - old.mean
        variance = (1 - kept) * (variance + kept * shift**2) + kept * (
            old.mean * old.deviation
        ) ** 2
        mean -= kept * shift
        least = usual * math.sqrt(_inflation(record.images + images) - 0.75)
        return DistanceStats(math.log(mean), max(math.sqrt(variance) / mean, least))
    squares = count * variance / mean**2 + PRIOR_IMAGES * usual**2
    return DistanceStats(
        math.log(mean), math.sqrt(squares / (count - 1 + PRIOR_IMAGES) * _inflation(count))
    )


def _mean(distances: Array) -> float:
    return float(distances.mean()) if len(distances) else 0.0


def _inflation(count: int) -> float:
    """The growth in variance from knowing a mean by so few distances, which share their images."""
    return 1 + 1 / count + 6 / count**2


def _guessed(model: Model) -> DistanceStats:
    """Two images of a class are twice as far apart, squared, as one is from the mean."""
    known = [record.distances for record in model.classes if record.images > 1]
    if not known:
        return UNKNOWN
    distance = 2 * median(stats.mean for stats in known)
    return DistanceStats(math.log(distance), max(stats.deviation for stats in known))


def _probabilities(scores: Array, sharpness: float | Array) -> Array:  # [..., classes]
    best = scores.min(axis=-1, keepdims=True)
    odds = (1 + (scores - best) / np.maximum(np.abs(best), 1.0) * (sharpness / TAIL)) ** -TAIL
    shares: Array = odds / odds.sum(axis=-1, keepdims=True)
    return shares


def _best_sharpness(calibration: tuple[float, ...]) -> float:
    losses = np.array(calibration) + PRIOR_LOSS
    weights = np.exp(losses.min() - losses)
    return float(np.exp(weights @ np.log(SHARPNESS) / weights.sum()))


def _losses(calibration: tuple[float, ...], held_out: HeldOut) -> tuple[float, ...]:
    scores = held_out.scores.astype(np.float32)
    rivals, own = scores[:, :-1], scores[:, -1]
    if not rivals.size:
        return calibration
    confidence = _probabilities(scores, SHARPNESS[:, None, None]).max(axis=-1).clip(1e-3, 1 - 1e-3)
    right = own <= rivals.min(axis=1)
    losses = -np.log(np.where(right, confidence, 1 - confidence)).sum(axis=1)
    total = MEMORY * np.array(calibration) + losses
    return as_stored(total - total.min())
