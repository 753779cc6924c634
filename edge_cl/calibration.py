"""What a lesson's held-out images say of its class's limit, and of the model's confidence."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from .arrays import Array
from .decision import (
    DEFAULT_ACCEPT_RATE,
    MIN_DISTANCE,
    SHARPNESSES,
    Novelty,
    probabilities,
    threshold_for,
)
from .methods.training_set import MAX_WORTH, Distances, HeldOut, TrainingSet
from .model.state import MAX_LOSS, Calibration, ClassRecord, DistanceStats, Model

# These have rows in `python -m benchmarks.ablation`.
USUAL_DEVIATION, PRIOR_IMAGES = 0.25, 3
BURST_MARGIN = 0.4  # The world alters an object in more ways than a lesson's copies do.
# Distances fall as these powers of the count of images, and half as fast at so many images.
OWN_POWER, SPAN_POWER, SATURATION = 0.35, 1.1, 40
FADING = 3  # Earlier lessons were judged by a class that knew less, so they fade faster.
MEMORY = 0.8  # a lesson; earlier ones were judged against fewer classes
SHARPNESS_MEMORY = 0.97

SETTLED_IMAGES = 5  # The limit of a smaller class is mostly a guess, which any lesson may narrow.
OUTLIER = 3  # deviations, beyond which a distance counts as if it lay there
# One vector says nothing of how its class varies, so only what is plainly unlike it is refused.
UNKNOWN = DistanceStats(math.log(0.6), 0.3)

LIMIT = threshold_for(DEFAULT_ACCEPT_RATE)
# How far beyond the limit a rejected genuine image lies, on average, when the limit is right.
USUAL_EXCESS = NormalDist().pdf(LIMIT) / (1 - DEFAULT_ACCEPT_RATE) - LIMIT

Stats = tuple[DistanceStats, ...]


def calibrate(
    held_out: HeldOut | None, data: TrainingSet, record: ClassRecord, model: Model
) -> tuple[Stats, Calibration]:
    """The class's `distances` and the model's `calibration`, after a lesson."""
    if held_out is None or held_out.distances.own.mean() < MIN_DISTANCE:
        return record.distances or _guessed(model), model.calibration
    # The class itself learns from more images than its trials did, and so comes nearer.
    shortfall = held_out.shortfall / (1 + (record.images + data.images) / SATURATION)
    own, span = (math.exp(-power * shortfall) for power in (OWN_POWER, SPAN_POWER))
    found = held_out.distances
    distances = found._replace(own=found.own * own, span=found.span * span)
    if record.images:
        # What is added is often the model's mistakes alone, so it says nothing of the model.
        return _added_to(record, distances, data, model.calibration), model.calibration
    # A sum of few squares scatters widely, whatever they measure.
    usual = [max(USUAL_DEVIATION, math.sqrt(3 / width)) for width in model.widths]
    stats = _measured(distances, usual)
    earlier = SHARPNESS_MEMORY * np.array(model.calibration.sharpness_losses)
    losses = sharpness_losses(held_out.scores, np.full(len(held_out.scores), -1), earlier)
    # An answer is judged by its nearest class. For the others, that is not their own.
    right = held_out.nearest == len(model.rivals_of(record))
    distances = distances._replace(own=distances.own[right], span=distances.span[right])
    calibration = _with_novelty(model.calibration, distances, stats)
    if data.is_burst:
        stats = tuple(replace(each, mean=each.mean + BURST_MARGIN) for each in stats)
    return stats, replace(calibration, sharpness_losses=losses)


def sharpness_losses(
    scores: Array, own: Array, earlier: Array | float = 0.0
) -> tuple[float, ...]:  # [n, c], columns [n]
    """For each sharpness, how badly `confidence` would tell which answers are right."""
    scores = scores.astype(np.float32)
    confidence = probabilities(scores, SHARPNESSES[:, None, None]).max(axis=-1, initial=0)
    right = scores[np.arange(len(scores)), own] <= scores.min(axis=1)
    chances = np.where(right, confidence, 1 - confidence).clip(1e-3, 1 - 1e-3)
    losses = earlier - np.log(chances).sum(axis=1)
    return tuple(np.minimum(losses - losses.min(), MAX_LOSS))


def _measured(distances: Distances, prior: list[float]) -> Stats:
    """One outlier moves these little."""
    logs, count = _logs(distances), len(distances.own)
    middle = _median(logs)
    reach = OUTLIER * np.maximum(1.48 * _median(np.abs(logs - middle)), prior)
    logs = logs.clip(middle - reach, middle + reach)
    squares = count * logs.var(axis=0) + PRIOR_IMAGES * np.square(prior)
    # The mean is itself uncertain, which widens the range of the next image. The distances share
    # their images, so that two of them are only one.
    deviations = np.sqrt(squares / (count - 1 + PRIOR_IMAGES) * (1 + 2 / max(count - 1, 1)))
    return tuple(map(DistanceStats, logs.mean(axis=0), deviations))


def _added_to(
    record: ClassRecord, distances: Distances, data: TrainingSet, calibration: Calibration
) -> Stats:
    novelty = Novelty.of(distances, record.distances, calibration)(distances)
    # Half a deviation nearer than usual, and by two standard errors of the mean more.
    if record.images > SETTLED_IMAGES and novelty.mean() < -0.5 - 2 / math.sqrt(data.images):
        # The class has seen these images, or they are a burst. Its others are no nearer for that.
        return record.distances
    means, deviations = np.array([(each.mean, each.deviation) for each in record.distances]).T
    errors = _logs(distances) - means
    # An operator picks out the rejected images. Only their excess over the limit is then evidence.
    rejected = novelty > LIMIT
    excess = np.minimum(novelty[rejected] - LIMIT - USUAL_EXCESS, OUTLIER)
    squares = np.where(rejected[:, None], deviations, errors.clip(-OUTLIER * deviations)) ** 2
    errors[rejected] *= (excess / novelty[rejected])[:, None]
    share = 1 - (record.images / (record.images + data.images)) ** FADING
    means += share * errors.mean(axis=0)
    deviations = np.sqrt((1 - share) * deviations**2 + share * squares.mean(axis=0))
    return tuple(map(DistanceStats, means, np.maximum(deviations, USUAL_DEVIATION / 2)))


def _with_novelty(calibration: Calibration, distances: Distances, stats: Stats) -> Calibration:
    """Keep novelty standard normal, by running means over the lessons that had rivals."""
    if not distances.directions or not len(distances.own):
        return calibration
    worth = min(len(distances.own), MAX_WORTH)
    images = MEMORY * calibration.images + worth
    plain = Calibration(images)
    spans = distances.span @ Novelty.of(distances, stats, plain).span_weights / distances.directions
    log_scale = math.log(float(np.sqrt(spans).mean()) ** 2 + MIN_DISTANCE)
    log_scale += (calibration.log_span_scale - log_scale) * (1 - worth / images)
    novelty = Novelty.of(distances, stats, replace(plain, log_span_scale=log_scale))
    # Limits lie above the middle, and the two sides are often unlike.
    variance = 2 * float(np.square(novelty.parts(distances)[0].clip(0, OUTLIER)).mean())
    # These very images gave the class its deviations, so a narrow spread is only half believed.
    variance = max(variance, (variance + 1) / 2)
    variance += (calibration.spread**2 - variance) * (1 - worth / (images + MAX_WORTH))
    return replace(
        calibration,
        images=images,
        log_span_scale=log_scale,
        spread=math.sqrt(variance),
    )


def _guessed(model: Model) -> Stats:
    """Two images of a class are twice as far apart, squared, as one is from the mean."""
    known = [record.distances for record in model.classes if record.images > 1]
    if not known:
        return (UNKNOWN,) * len(model.widths)
    means = _median(np.array([[view.mean for view in stats] for stats in known]))
    deviations = np.max([[view.deviation for view in stats] for stats in known], axis=0)
    return tuple(map(DistanceStats, means + math.log(2), deviations))


def _logs(distances: Distances) -> Array:
    logs: Array = np.log(np.maximum(distances.own, MIN_DISTANCE), dtype=np.float64)
    return logs


def _median(x: Array) -> Array:
    """Down the columns. np.median imports a megabyte of code."""
    ordered = np.sort(x, axis=0)
    middle: Array = (ordered[len(x) // 2] + ordered[(len(x) - 1) // 2]) / 2
    return middle
