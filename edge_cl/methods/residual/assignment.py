"""Sharing unlabelled vectors out among the classes: a few rounds of EM on the class means.

Plain EM drifts and lets absent classes feed on strays. Here a vector is worth a fraction of a
labelled one, doubtful ones less, and a class that the pool barely covers less again.
"""

import numpy as np

from ...arrays import Array
from .ranking import FirstPass
from .shared import Shared

ROUNDS = 4
SHARPNESS = 60
WORTH = 0.3  # of a labelled image
MOST_EVIDENCE = 7  # times a class's labelled images, over all pools, so that labels stay the anchor
BLOCK = 512


def soft_assignments(
    pool: Array, means: Array, evidence: Array, images: Array, shared: Shared
) -> Array:
    """Weights [n, classes] for a pool [n, d], given each class's mean and counts."""
    blocks = [slice(start, start + BLOCK) for start in range(0, len(pool), BLOCK)]
    room = np.maximum(MOST_EVIDENCE * images - evidence, 0)
    weights = np.zeros((len(pool), len(means)), np.float32)
    for _ in range(ROUNDS):
        counts = evidence + weights.sum(axis=0)
        sums = evidence[:, None] * means + sum(weights[b].T @ pool[b] for b in blocks)
        moved = (sums / counts[:, None]).astype(np.float32)
        first_pass = FirstPass(shared.whitened(moved), counts, shared)
        for block in blocks:
            scores = first_pass(pool[block].astype(np.float32))
            best = scores.min(axis=1, keepdims=True)
            odds = np.exp(SHARPNESS * (best - scores) / np.maximum(np.abs(best), 1))
            weights[block] = WORTH * np.square(odds / odds.sum(axis=1, keepdims=True))
        mass = weights.sum(axis=0) + 1e-9
        coverage = np.minimum(mass * mass.sum() / (mass @ mass), 1) ** 0.75
        weights *= np.minimum(coverage, room / mass).astype(np.float32)
    return weights
