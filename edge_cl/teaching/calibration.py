"""From scores to probabilities that mean what they say.

Likelihoods in hundreds of dimensions are far too sure of themselves. Every lesson tries a range
of sharpnesses on its held-out images, and the model keeps a running loss for each.
"""

import numpy as np

from ..arrays import Array
from ..model.state import SHARPNESS_STEPS, as_stored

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
