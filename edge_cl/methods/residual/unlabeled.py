"""Sharing unlabeled vectors out among the classes: a few rounds of EM on the class means.

Plain EM drifts and lets absent classes feed on strays. Here a vector is worth a fraction of a
labelled one, doubtful ones less, and a class that the pool barely covers less again.
"""

from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...flows.gaussian import Moments
from ...model.state import Model
from .fit import moments_of, update
from .packing import class_of, shared_of, with_shared
from .score import tables_from_means

ROUNDS = 4
SHARPNESS = 60
WORTH = 0.3  # of a labelled image
MAX_COUNT = 7  # times a class's labelled images, over all pools, so that labels stay the anchor
MAX_ASSIGNED = 1024
MIN_GROWTH = 0.05  # A packed class is rounded again by any change, so a slight one would be a loss.
BLOCK = 512


def learn(model: Model, pool: Array) -> Model:
    shared = shared_of(model)
    for record, weights in zip(model.classes, _soft_assignments(model, pool).T, strict=True):
        stored = class_of(record)
        if weights.sum() > MIN_GROWTH * stored.count:
            rows = np.argsort(-weights)[:MAX_ASSIGNED]
            rows = rows[weights[rows] > weights.max() / 50]
            lesson = Moments.of(pool[rows].astype(np.float32), weights[rows])
            earlier = moments_of(stored.gaussian(shared))
            shared, stored, _ = update(
                shared, earlier, lesson, lesson.count, stored.pooled, model.plan
            )
            model = model.with_class(replace(record, weights=stored.weights()))
    return with_shared(model, shared)


def _soft_assignments(model: Model, pool: Array) -> Array:  # [n, d] -> [n, c]
    shared, classes = shared_of(model), [class_of(record) for record in model.classes]
    means = np.stack([stored.mean(shared) for stored in classes])
    before = np.array([stored.count for stored in classes])
    room = np.maximum(MAX_COUNT * np.array([record.images for record in model.classes]) - before, 0)
    blocks = [slice(start, start + BLOCK) for start in range(0, len(pool), BLOCK)]
    weights = np.zeros((len(pool), len(means)), np.float32)
    for _ in range(ROUNDS):
        counts = before + weights.sum(axis=0)
        sums = before[:, None] * means + sum(weights[b].T @ pool[b] for b in blocks)
        moved = (sums / counts[:, None]).astype(np.float32)
        tables = tables_from_means(shared, shared.whitened(moved), counts)
        for block in blocks:
            scores = tables.shared_scores(pool[block].astype(np.float32), np.inner)
            best = scores.min(axis=1, keepdims=True)
            odds = np.exp(SHARPNESS * (best - scores) / np.maximum(np.abs(best), 1))
            weights[block] = WORTH * np.square(odds / odds.sum(axis=1, keepdims=True))
        mass = weights.sum(axis=0) + 1e-9
        coverage = np.minimum(mass * mass.sum() / (mass @ mass), 1) ** 0.75
        weights *= np.minimum(coverage, room / mass).astype(np.float32)
    return weights
