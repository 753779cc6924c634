"""From a lesson to its class's Gaussian and the shared covariance, which have closed forms."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...flows.gaussian import AffineLayer, Moments, principal_rows
from ...model.state import ClassRecord, Model, Plan
from ..interface import Fit
from ..training_set import Distances, Fold, HeldOut, TrainingSet, shortfall
from .packing import (
    ClassGaussian,
    Covariance,
    Factor,
    Form,
    Shared,
    StoredClass,
    Trained,
    noise_variance,
    plans_of,
    shared_of,
    views_of,
    with_shared,
    with_views,
)
from .score import Metric, Tables, tables_with
from .train import DEFAULT_STEPS, HeldOutLoss, train

# A few classes of a new kind need their covariance whitened as much as many old ones do. So up
# to a half, each counts this many times. `python -m benchmarks.ablation` has a row for it.
LATE_WEIGHT = 4
# The moving covariance is rounded again at every lesson, so it gets twice the planned bits, up to:
MOVING_BITS = 6
# Each held-out image that is scored unpacks its shortlist. A model with many classes has had
# lessons enough to calibrate on, so it scores only a few images of each further one.
MANY_CLASSES, FEW_SCORED, MAX_SCORED = 16, 5, 40


def learn(model: Model, record: ClassRecord, data: TrainingSet, steps: int | None) -> Fit:
    before, plans, adding = shared_of(model), plans_of(model), bool(record.images)
    if adding:
        stored = views_of(record)
        old = [view.gaussian(shared) for view, shared in zip(stored, before, strict=True)]
        earlier, start = [moments_of(each) for each in old], [each.trained for each in old]
        late, rounded = stored[0].late, stored[0].rounded
    else:
        earlier = [Moments.of(np.zeros((0, width), np.float32)) for width in model.widths]
        start = [Trained(log_weight=math.log(weight)) for weight in data.view_weights]
        late, rounded = bool(before[0].frame), False

    after, gaussians = [], []
    for shared, known, lesson, plan in zip(before, earlier, data.moments(), plans, strict=True):
        gaussians.append(solve(known.merged(lesson), plan))
        if late or not shared.frame:
            # How far the new images lie from the old ones is scatter too.
            lesson = replace(known, rows=known.rows[:0], scatter=0.0).merged(lesson)
            # A new class spends one image on its mean, unless altered copies vary around it.
            degrees = data.images - (not adding) * data.images / (data.images + len(data.copies))
            moving = pool(shared.moving, lesson.rows, lesson.scatter, degrees, plan)
            shared = replace(shared, moving=moving, classes=shared.classes + (not adding))
        after.append(shared)

    form = Form.FINE if adding else Form.DRAFT
    views = [
        replace(StoredClass.of(gaussian, form, plan), trained=trained, late=late, rounded=rounded)
        for gaussian, plan, trained in zip(gaussians, plans, start, strict=True)
    ]
    record = with_views(replace(record, images=record.images + data.images), views)
    taught = with_late_share(with_shared(model, after).with_class(record))
    if not (folds := data.folds(adding)):
        return Fit(taught, 0.0, 0.0, None)

    # The shared layer as it was has not seen this lesson, so it can judge the held-out images.
    trials = [
        [
            replace(solve(known.merged(moments), plan), trained=trained)
            for known, moments, plan, trained in zip(
                earlier, fold.training, plans, start, strict=True
            )
        ]
        for fold in folds
    ]
    metrics = _pooled_metrics(before, shared_of(taught), folds, data.images, late)
    tables = tables_with(model, model.rivals_of(record), trials, metrics)
    first_pass = _first_pass(tables, folds)
    loss = HeldOutLoss.of(tables, folds, first_pass)
    trained, descent = train(loss, start, record.images, DEFAULT_STEPS if steps is None else steps)
    views = [replace(view, trained=each) for view, each in zip(views, trained, strict=True)]
    tables.log_weights[tables.stored :] = [each.log_weight for each in trained]
    taught = taught.with_class(with_views(record, views))
    missing = shortfall(gaussians[0].count, [trial[0].count for trial in trials])
    scored = 0 if adding else FEW_SCORED if tables.stored > MANY_CLASSES else MAX_SCORED
    held_out = _judge(tables, folds, first_pass, missing, scored)
    return Fit(taught, descent.loss_before, descent.loss_after, held_out)


def solve(moments: Moments, plan: Plan) -> ClassGaussian:
    """The likeliest Gaussian of the plan's rank (Tipping and Bishop, 1999)."""
    rows = moments.principal(plan.class_rank).rows
    variances = np.vecdot(rows, rows)[:, None] / moments.count
    above_noise = 1 - noise_variance(moments) / variances
    factor = (rows * np.sqrt(above_noise.clip(0) / moments.count))[above_noise[:, 0] > 0]
    return ClassGaussian(moments.mean, factor, moments.total_variance, moments.count)


def moments_of(gaussian: ClassGaussian) -> Moments:
    """The inverse of `solve`, as far as the stored rank allows."""
    count, energy = gaussian.count, np.square(gaussian.factor).sum(axis=1, keepdims=True)
    scales = np.sqrt(count * (1 + noise_variance(gaussian) / np.maximum(energy, 1e-30)))
    return Moments(count, gaussian.mean, gaussian.factor * scales, gaussian.total_variance * count)


def pool(old: Covariance, rows: Array, trace: float, degrees: float, plan: Plan) -> Covariance:
    """With more within-class scatter, of which rowsᵀ·rows is the top."""
    if not degrees:
        return old
    total = old.degrees_of_freedom + degrees
    kept = math.sqrt(old.degrees_of_freedom / total)
    # This is a lesson's peak in RAM, so nothing is held beside the stack.
    rows = np.vstack([old.factor.values() * kept, rows / math.sqrt(total)])
    bits = max(plan.shared_bits, min(2 * plan.shared_bits, MOVING_BITS))
    factor = Factor.of(principal_rows(rows, plan.shared_rank), plan.shared_rank, bits)
    return Covariance(factor, (old.total_variance * old.degrees_of_freedom + trace) / total, total)


def with_late_share(model: Model) -> Model:
    """The moving covariance counts by its classes, but less once it has lost half its rows."""
    late = sum(views_of(record)[0].late for record in model.classes) / len(model.classes)
    share, views = max(late, min(LATE_WEIGHT * late, 0.5)), shared_of(model)
    moving, rank = views[0].moving, model.plan.shared_rank // 2
    share *= min(moving.factor.rank / max(min(rank, moving.degrees_of_freedom), 1), 1)
    return with_shared(model, [replace(shared, late_share=share) for shared in views])


def _pooled_metrics(
    before: Sequence[Shared],
    after: Sequence[Shared],
    folds: Sequence[Fold],
    images: int,
    late: bool,
) -> list[list[Metric]]:
    """The shared covariance as it would be after each fold, without decomposing it again."""
    metrics: list[list[Metric]] = [[] for _ in folds]
    for view, (old, new) in enumerate(zip(before, after, strict=True)):
        share = min(images / max(new.moving.degrees_of_freedom, 1), 1.0)
        share *= (new.late_share if late else 0.0) if new.frame else 1.0
        # Once there is a frame, a lesson hardly changes the layer's σ and rank.
        like = old.layer if new.frame else new.layer
        basis, sigma = old.layer.basis * math.sqrt(1 - share), like.sigma
        layer = AffineLayer(basis, np.sqrt(1 + np.vecdot(basis, basis) / sigma**2), sigma)
        for of_fold, fold in zip(metrics, folds, strict=True):
            moments = fold.training[view]
            rows = moments.principal(len(like.basis)).rows
            of_fold.append((layer, rows * math.sqrt(share / max(moments.count, 1))))
    return metrics


def _first_pass(tables: Tables, folds: Sequence[Fold]) -> Array:  # [n, rivals + 1, V]
    """The held-out images under the shared layer: the stored classes, then their own trial."""
    trials = enumerate(folds, tables.stored)
    return np.vstack([tables.shared_scores(f.held)[:, _among(tables, own)] for own, f in trials])


def _among(tables: Tables, trial: int) -> Array:
    return np.append(np.arange(tables.stored), trial)


def _judge(
    tables: Tables, folds: Sequence[Fold], first_pass: Array, missing: float, scored: int
) -> HeldOut:
    # Not the whole score: it favours a class whose variation the shared layer has not seen.
    nearest = (first_pass @ tables.usual_weights).argmin(axis=1)
    distances, scores = [], [np.zeros((0, tables.stored + 1), np.float32)]
    for own, fold in enumerate(folds, tables.stored):
        distances.append(tables.distances(fold.held, own))
        if some := round(scored / len(folds)):
            scores.append(tables.scores(fold.held[:some], _among(tables, own)))
    return HeldOut(Distances.joined(distances), nearest, missing, np.vstack(scores))
