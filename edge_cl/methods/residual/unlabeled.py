"""Sharing unlabeled vectors out among the classes: a few rounds of EM on the class means.

Plain EM drifts and lets absent classes feed on strays. Here a vector is worth a fraction of a
labelled one, doubtful ones less, and a class that the pool barely covers less again.
"""

from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...flows.features import split
from ...flows.gaussian import Moments
from ...model.state import Model
from ..training_set import RANK
from .fit import moments_of, pool, solve
from .packing import Form, StoredClass, plans_of, shared_of, views_of, with_shared, with_views
from .score import SharedTables, tables_of

# These have rows in `python -m benchmarks.ablation`.
ROUNDS = 4
SHARPNESS = 60
WORTH = 0.3  # of a labelled image
COVERAGE_POWER = 0.75

MAX_COUNT = 7  # times a class's labelled images, over all pools, so that labels stay the anchor
MIN_GROWTH = 0.05  # A packed class is rounded again by any change, so a slight one would be a loss.
MAX_ASSIGNED, MIN_WEIGHT, BLOCK = 1024, 0.02, 512  # These bound time and RAM.


def learn(model: Model, vectors: Array) -> Model:
    shared, plans = shared_of(model), plans_of(model)
    for record, weights in zip(model.classes, _soft_assignments(model, vectors).T, strict=True):
        views = views_of(record)
        if weights.sum() <= MIN_GROWTH * views[0].count:
            continue
        rows = np.argsort(-weights)[:MAX_ASSIGNED]
        rows = rows[weights[rows] > MIN_WEIGHT * weights.max()]
        for at, x in enumerate(split(vectors[rows].astype(np.float32), model.widths)):
            old, lesson = views[at], Moments.of(x, weights[rows]).principal(RANK)
            # The class takes their mean alone. With their directions it would take in look-alikes.
            known = moments_of(old.gaussian(shared[at]))
            gaussian = solve(known.merged(replace(lesson, rows=lesson.rows[:0])), plans[at])
            new = StoredClass.of(gaussian, Form.FINE, plans[at])
            views[at] = replace(new, trained=old.trained, late=old.late, rounded=old.rounded)
            if old.late or not shared[at].frame:
                moving = pool(
                    shared[at].moving, lesson.rows, lesson.scatter, lesson.count, plans[at]
                )
                shared[at] = replace(shared[at], moving=moving)
        model = model.with_class(with_views(record, views))
    return with_shared(model, shared)


def _soft_assignments(model: Model, vectors: Array) -> Array:  # [n, d] -> [n, c]
    tables = tables_of(model)
    means = np.hstack([view.means for view in tables.views])
    before = np.array([views_of(record)[0].count for record in model.classes])
    room = np.maximum(MAX_COUNT * np.array([record.images for record in model.classes]) - before, 0)
    blocks = [slice(start, start + BLOCK) for start in range(0, len(vectors), BLOCK)]
    weights = np.zeros((len(vectors), len(means)), np.float32)
    for _ in range(ROUNDS):
        counts = before + weights.sum(axis=0)
        sums = before[:, None] * means + sum(weights[b].T @ vectors[b] for b in blocks)
        moved = split((sums / counts[:, None]).astype(np.float32), model.widths)
        views = [
            SharedTables.of(v.shared, m, counts) for v, m in zip(tables.views, moved, strict=True)
        ]
        for block in blocks:
            parts = zip(views, split(vectors[block].astype(np.float32), model.widths), strict=True)
            by_view = np.stack([view.scores(x, np.inner) for view, x in parts], axis=-1)
            scores = by_view @ tables.usual_weights
            best = scores.min(axis=1, keepdims=True)
            odds = np.exp(SHARPNESS * (best - scores) / np.maximum(np.abs(best), 1))
            weights[block] = WORTH * np.square(odds / odds.sum(axis=1, keepdims=True))
        mass = weights.sum(axis=0) + 1e-9
        coverage = np.minimum(mass * mass.sum() / (mass @ mass), 1) ** COVERAGE_POWER
        weights *= np.minimum(coverage, room / mass).astype(np.float32)
    return weights
