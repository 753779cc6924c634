"""From a lesson to its class's Gaussian and to the shared covariance."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...flows.adam import Descent, minimize
from ...flows.gaussian import Moments, likelihood_loss, principal_rows
from ...model.state import ClassRecord, Model, Plan
from ..interface import Fit
from ..training_set import Fold, HeldOut, TrainingSet, hold_out
from .packing import (
    ClassGaussian,
    Factor,
    Form,
    SharedCovariance,
    StoredClass,
    class_of,
    noise_variance,
    shared_of,
    with_shared,
)
from .score import tables_with

DEFAULT_STEPS = 30
LEARNING_RATE = 0.05
LESSON_RANK = 128
# Rounding again at every lesson adds up, so the shared factor is finer than planned while it moves.
MOVING_BITS = 6
# Each held-out image that is scored unpacks its shortlist. A model with more classes than this has
# had lessons enough to calibrate on, so only this many images of each further one are scored.
MAX_SCORED = 16


def learn(model: Model, record: ClassRecord, data: TrainingSet, steps: int | None) -> Fit:
    shared = shared_of(model)
    earlier = moments_of(class_of(record).gaussian(shared)) if record.images else None
    held_out = _judge_unseen(model, record, data, earlier)

    pooled = bool(earlier) and class_of(record).pooled
    if not pooled and may_join(shared, model, record):
        shared, pooled = replace(shared, classes=shared.classes + 1), True
    # A new class spends one vector on its mean.
    degrees = data.images * (1 - (not earlier) / data.vectors)
    shared, stored, descent = update(
        shared, earlier, data.moments(), degrees, pooled, model.plan, steps
    )
    record = replace(record, images=record.images + data.images, weights=stored.weights())
    model = with_shared(model, shared).with_class(record)
    return Fit(model, descent.loss_before, descent.loss_after, held_out)


def update(
    shared: SharedCovariance,
    earlier: Moments | None,
    lesson: Moments,
    degrees_of_freedom: float,
    pooled: bool,
    plan: Plan,
    steps: int | None = None,
) -> tuple[SharedCovariance, StoredClass, Descent]:
    """Fit a class to a lesson and to its earlier images, and pool the lesson's scatter."""
    moments = lesson = lesson.principal(LESSON_RANK)
    if earlier:
        moments = earlier.merged(lesson).principal(LESSON_RANK)
        # How far the new images lie from the old ones is scatter too.
        lesson = replace(earlier, rows=earlier.rows[:0], scatter=0.0).merged(lesson)
    gaussian, descent = train(moments, plan.class_rank, DEFAULT_STEPS if steps is None else steps)
    if pooled and not shared.settled:
        shared = pool(shared, lesson.rows, lesson.scatter, degrees_of_freedom, plan)
    form = Form.FINE if earlier else Form.DRAFT
    return shared, StoredClass.of(gaussian, form, pooled, shared, plan), descent


def train(moments: Moments, rank: int, steps: int) -> tuple[ClassGaussian, Descent]:
    """Adam works in the basis of the moments' own rows, which must be principal ones.

    The best factor lies in their span, so a step is on [r, k] numbers, not [r, d].
    """
    sigma = math.sqrt(noise_variance(moments))
    lengths = np.linalg.norm(moments.rows, axis=1).astype(np.float64)
    data = np.diag(lengths / (sigma * math.sqrt(moments.count)))  # [k, k]
    start = data[: min(rank, np.count_nonzero(data > 1))]  # the rest is within the noise
    descent = train_factor(data, start, LEARNING_RATE, steps)
    factor = (descent.parameters[0] * sigma / lengths).astype(np.float32) @ moments.rows
    return ClassGaussian(moments.mean, factor, moments.total_variance, moments.count), descent


def train_factor(data: Array, start: Array, rate: float, steps: int) -> Descent:
    """Maximise the likelihood of a second moment dataᵀ·data by Adam steps from `start`."""

    def objective(parameters: Sequence[Array]) -> tuple[float, list[Array]]:
        loss, gradient = likelihood_loss(parameters[0], data)
        return loss, [gradient]

    return minimize(objective, [start], [rate], steps)


def solve(moments: Moments) -> ClassGaussian:
    """Where `train` converges to (Tipping and Bishop, 1999), for trials that must be quick."""
    variances = np.vecdot(moments.rows, moments.rows)[:, None] / moments.count
    above_noise = (1 - noise_variance(moments) / variances).clip(0)
    factor = moments.rows * np.sqrt(above_noise / moments.count)
    return ClassGaussian(moments.mean, factor, moments.total_variance, moments.count)


def moments_of(gaussian: ClassGaussian) -> Moments:
    """The inverse of `solve`, as far as the stored rank allows."""
    count, energy = gaussian.count, np.square(gaussian.factor).sum(axis=1, keepdims=True)
    scales = np.sqrt(count * (1 + noise_variance(gaussian) / np.maximum(energy, 1e-30)))
    return Moments(count, gaussian.mean, gaussian.factor * scales, gaussian.total_variance * count)


def may_join(shared: SharedCovariance, model: Model, record: ClassRecord) -> bool:
    """Whether a class that is not yet pooled is to shape the shared covariance.

    One that takes the place of a forgotten class does not, or learning and forgetting over and
    over would wash the lasting classes out of it.
    """
    classes = len(model.classes) + (model.with_id(record.id) is None)
    return not shared.settled and classes > shared.classes


def pool(
    shared: SharedCovariance, rows: Array, trace: float, degrees_of_freedom: float, plan: Plan
) -> SharedCovariance:
    """With more within-class scatter, of which rowsᵀ·rows is the top. Not once it has settled."""
    if not degrees_of_freedom:
        return shared
    total = shared.degrees_of_freedom + degrees_of_freedom
    kept = math.sqrt(shared.degrees_of_freedom / total)
    # This is a lesson's peak in RAM, so nothing is held beside the stack.
    rows = np.vstack([shared.factor.values() * kept, rows / math.sqrt(total)])
    rows = principal_rows(rows, plan.shared_rank)
    return replace(
        shared,
        factor=moving_factor(rows, plan),
        total_variance=(shared.total_variance * shared.degrees_of_freedom + trace) / total,
        degrees_of_freedom=total,
    )


def moving_factor(rows: Array, plan: Plan) -> Factor:
    return Factor.of(rows, plan.shared_rank, max(MOVING_BITS, plan.shared_bits))


def pool_anew(model: Model) -> Model:
    """Make the shared covariance from the classes that the model has now. None may be packed."""
    old, new = shared_of(model), SharedCovariance.empty(model.dim)
    for record in model.classes:
        stored = class_of(record)
        moments = moments_of(stored.gaussian(old))
        new = pool(new, moments.rows, moments.scatter, max(moments.count - 1, 0.5), model.plan)
        model = model.with_class(replace(record, weights=replace(stored, pooled=True).weights()))
    return with_shared(model, replace(new, classes=len(model.classes)))


def _judge_unseen(
    model: Model, record: ClassRecord, data: TrainingSet, earlier: Moments | None
) -> HeldOut:
    """Under the shared layer as it is now, which has not seen this lesson."""
    rivals = model.rivals_of(record)
    scored = MAX_SCORED if len(rivals) > MAX_SCORED else len(data.sample)
    if not (folds := data.folds(scored, adding=bool(earlier))):
        return HeldOut.empty(len(rivals))
    seen = (earlier.merged(fold.training) if earlier else fold.training for fold in folds)
    trials = [solve(moments.principal(model.plan.class_rank)) for moments in seen]
    tables = tables_with(shared_of(model), rivals, trials)

    def judge(number: int, fold: Fold) -> tuple[Array, Array]:
        own = len(rivals) + number
        among = np.append(np.arange(len(rivals)), own)
        distances = np.array([tables.distance(x, own) for x in data.sample[fold.held]])
        return distances, tables.scores(data.sample[fold.scored], among)

    return hold_out(data, folds, len(rivals), judge)
