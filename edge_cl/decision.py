"""From scores to a decision: how sure it is, and whether the image belongs to no class.

Novelty is one number that is standard normal over genuine images, so one threshold accepts
`accept_rate` of them. It joins two kinds of evidence. The distance under the class's own flow
finds unrelated things. The distance along the lines to its nearest rivals finds look-alikes.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .methods.interface import SHARPNESS, TAIL, Scorer
from .methods.training_set import Distances
from .model.state import SHARPNESS_STEPS, Calibration, ClassRecord, DistanceStats, Model

DEFAULT_ACCEPT_RATE = 0.94
# For the things that a station finds. Each gets one answer, so a rejection is a lost part.
# From `python -m benchmarks.station --tuning`: a higher rate gains little and passes look-alikes.
FIND_ACCEPT_RATE = 0.98

# Likelihoods in hundreds of dimensions are far too sure of themselves. Every lesson tries a range
# of sharpnesses on its held-out images, and the model keeps a running loss for each.
SHARPNESSES = np.geomspace(3, 400, SHARPNESS_STEPS, dtype=np.float32)
PRIOR_LOSS = np.log(SHARPNESSES / SHARPNESS) ** 2

MIN_DISTANCE = 1e-6
# These have rows in `python -m benchmarks.ablation`.
SPAN_WEIGHT = 0.6  # beside the own distance
FAR_MARGIN, FAR_FROM, STEEP = 0.25, 1.8, 3  # the first two in deviations
# As measured on held-out images of real sets. `Calibration.spread` corrects what they miss.
SPAN_DEVIATION = 0.5
CORRELATION = 0.5  # between any two pieces of evidence


class Decision(NamedTuple):
    record: ClassRecord  # the nearest class
    accepted: bool
    confidence: float
    novelty: float
    probabilities: Array  # [len(among)]


class DecisionRule:
    def __init__(self, model: Model, accept_rate: float) -> None:
        self._classes, self._calibration = model.classes, model.calibration
        self.sharpness = best_sharpness(model.calibration)
        self.threshold = threshold_for(accept_rate)
        self._novelties: dict[int, Novelty] = {}

    def __call__(self, scorer: Scorer, x: Array, among: Array) -> Decision:  # [d], positions
        shares = probabilities(scorer.scores(x[None], among)[0], self.sharpness)
        best = int(shares.argmax())
        position = int(among[best])
        record, distances = self._classes[position], scorer.distances(x[None], position)
        if position not in self._novelties:
            self._novelties[position] = Novelty.of(distances, record.distances, self._calibration)
        value = float(self._novelties[position](distances)[0])
        return Decision(record, value <= self.threshold, float(shares[best]), value, shares)


class Novelty(NamedTuple):
    """For one class: max(joined, min(far, steep)).

    Each of the three is linear in [log(own), log(1 + span_weights·span)]. `joined` weighs all the
    evidence. `far` is the first view's own distance alone: the other evidence is blind to unrelated
    things, and must not outvote it. `steep` takes `far` out of play where it is small.
    """

    span_weights: Array  # [V]
    weights: Array  # [V + 1, 3]
    offsets: Array  # [3]

    @classmethod
    def of(
        cls, distances: Distances, stats: Sequence[DistanceStats], calibration: Calibration
    ) -> "Novelty":
        """Of `distances`, only what is the same for every image of the class is used."""
        means, deviations = np.array([(each.mean, each.deviation) for each in stats]).T
        views, share = distances.view_weights, calibration.field_span_weight or SPAN_WEIGHT
        # A single direction is noisy evidence, and none is no evidence.
        share *= min(distances.directions, 2) / 2 * bool(calibration.images)
        joined = np.array([*(1 - share) * views / _deviation_of_sum(views), share], np.float64)
        joined /= _deviation_of_sum(np.array([share, 1 - share])) * calibration.spread
        far = np.eye(len(joined))[0]
        weights = np.transpose([joined, far, STEEP * far]) / np.c_[[*deviations, SPAN_DEVIATION]]
        # One more direction of the usual length keeps the logarithm tame when there are few.
        usual = np.append(means, math.log(distances.directions + 1))
        offsets = -usual @ weights - [0, FAR_MARGIN, FAR_MARGIN + (STEEP - 1) * FAR_FROM]
        return cls(
            views * np.exp(-means - calibration.log_span_scale),
            weights / calibration.field_spread,
            (offsets - calibration.field_shift) / calibration.field_spread,
        )

    @property
    def slope(self) -> float:
        """About how much it grows when the logarithms of all distances grow by 1."""
        return float(self.weights[:, 0].sum())

    def parts(self, distances: Distances) -> Array:  # [3, n]
        own = np.log(np.maximum(distances.own, MIN_DISTANCE)) @ self.weights[:-1]
        span = np.log1p(distances.span @ self.span_weights)[:, None] * self.weights[-1]
        parts: Array = (own + span + self.offsets).T
        return parts

    def __call__(self, distances: Distances) -> Array:  # [n]
        joined, far, steep = self.parts(distances)
        novelty: Array = np.maximum(joined, np.minimum(far, steep))
        return novelty


def _deviation_of_sum(weights: Array) -> float:
    """Of standard normal values, added with weights that add up to 1."""
    return math.sqrt(CORRELATION + (1 - CORRELATION) * float(weights @ weights))


def threshold_for(accept_rate: float) -> float:
    return NormalDist().inv_cdf(accept_rate) if accept_rate < 1 else math.inf


def probabilities(scores: Array, sharpness: float | Array) -> Array:  # [..., classes]
    best = scores.min(axis=-1, keepdims=True)
    odds = (1 + (scores - best) / np.maximum(np.abs(best), 1.0) * (sharpness / TAIL)) ** -TAIL
    shares: Array = odds / odds.sum(axis=-1, keepdims=True)
    return shares


def best_sharpness(calibration: Calibration) -> float:
    if calibration.field_sharpness:
        return calibration.field_sharpness
    losses = np.array(calibration.sharpness_losses) + PRIOR_LOSS
    weights = np.exp(losses.min() - losses)
    return float(np.exp(weights @ np.log(SHARPNESSES) / weights.sum()))
