"""Classes from another model, with the lessons that both models had counted once.

With n images and the mean m in the classes A and B, and in the part S that they share:

    n·m = n_A·m_A + n_B·m_B − n_S·m_S

Each side knows m_S as well as it can take its own lessons back out of its mean. No scatter is kept
by lesson, so that of B's own lessons is read from how B's scatter exceeds A's.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...errors import Unsupported
from ...flows.features import split
from ...flows.gaussian import Moments, principal_rows
from ...model.history import Taught
from ...model.state import ClassRecord, DistanceStats, Model, Plan
from .budget import MAX_SHARED_RANK, as_draft
from .fit import moments_of, pool, solve
from .packing import (
    Form,
    Shared,
    StoredClass,
    Trained,
    means_of,
    plans_of,
    shared_of,
    views_of,
    with_shared,
    with_views,
)

SHIFT_ERROR = 0.04  # the share of a Gaussian's energy that rounding to 3 bits gets wrong


def mean_of(model: Model, record: ClassRecord) -> tuple[float, Array]:
    views = views_of(record)
    means = (means_of([view], of)[0] for view, of in zip(views, shared_of(model), strict=True))
    return views[0].count, np.concatenate(list(means))


def import_classes(
    model: Model, copied: Sequence[ClassRecord], combined: Sequence[ClassRecord], source: Model
) -> Model:
    if source.plan.views < model.plan.views:
        if model.classes:
            raise Unsupported(
                f"the other model's budget had room for {source.plan.views} of the extractor's "
                f"views, and this one uses {model.plan.views}: merge in the other direction"
            )
        model = replace(model, plan=model.plan._replace(views=source.plan.views))
    ours, theirs = shared_of(model), shared_of(source)
    is_settled, degrees = bool(ours[0].frame), 0.0
    gains = [np.zeros((0, width), np.float32) for width in model.widths]  # of scatter, as rows
    for record in copied:
        model = model.with_class(as_draft(record, theirs, model, late=is_settled))
        degrees += max(views_of(record)[0].count - 1, 0.5)
        parts = zip(views_of(record), theirs, strict=True)
        gains = list(map(_stacked, gains, (moments_of(v.gaussian(of)).rows for v, of in parts)))
    for record in combined:
        before = model.get(record.label)
        after, gained = _combined(before, model, record, source)
        model = model.with_class(after)
        if views_of(before)[0].late or not is_settled:
            degrees += max(views_of(after)[0].count - views_of(before)[0].count, 0)
            gains = list(map(_stacked, gains, gained))

    def pooled(shared: Shared, other: Shared, own: Array, plan: Plan) -> Shared:
        """What the classes' own rows leave out, the source's pooled covariance knows."""
        rows, total = _scatter(other)
        trace = other.total_variance * degrees if total else _energy(own)
        own = _at_energy(own, min(_energy(own), trace))
        left = (trace - _energy(own)) * _energy(rows) / (other.total_variance * total or 1)
        rest = _excess(rows, _scatter(shared)[0], degrees / (total or 1))
        rows = np.vstack([own, _at_energy(rest, max(left, 0))])
        moving = pool(shared.moving, rows, trace, degrees, plan)
        return replace(shared, moving=moving, classes=shared.classes + len(copied))

    return with_shared(model, list(map(pooled, ours, theirs, gains, plans_of(model))))


def _stacked(rows: Array, more: Array) -> Array:
    rows = np.vstack([rows, more])
    return principal_rows(rows, MAX_SHARED_RANK) if len(rows) > 2 * MAX_SHARED_RANK else rows


class _Side:
    """One device's class beside the other's, in the first `width` features."""

    def __init__(self, record: ClassRecord, model: Model, other: ClassRecord, width: int) -> None:
        own = other.lineage.lacking(record.lineage)
        unlabeled = sum(lesson.size for lesson in own if not lesson.labelled)
        self.own_count = other.joined(record).images - other.images + unlabeled
        self.doubt = self.own_count - (1 - SHIFT_ERROR) * sum(e.size for e in own if e.shift)
        self.count, mean = mean_of(model, record)
        self.mean = mean = mean[:width]
        self.own_means: dict[Taught, Array] = {}  # the last first
        count, wanted = self.count, set(own)
        for lesson in reversed(record.lineage.lessons):
            shift = lesson.shift.values()[0, :width] if lesson.shift else np.zeros_like(mean)
            mean = mean - shift * (lesson.size / max(count, lesson.size))
            count -= lesson.size
            if lesson in wanted:
                self.own_means[lesson] = mean + shift

    def shared_part(self, shared_count: float) -> tuple[Array, Array]:
        """m_S, and by feature the variance that the class owes to its own lessons lying apart."""
        sizes = np.array([lesson.size for lesson in self.own_means], np.float32)
        offsets = np.reshape([*self.own_means.values()], (-1, len(self.mean))) - self.mean
        offset = -sizes @ offsets / max(shared_count, 1)
        return self.mean + offset, (sizes @ offsets**2 + shared_count * offset**2) / self.count


def _combined(
    ours: ClassRecord, model: Model, theirs: ClassRecord, source: Model
) -> tuple[ClassRecord, list[Array]]:
    """The class, and for each view the rows of the scatter that it has gained."""
    width = sum(model.widths)
    a, b = _Side(ours, model, theirs, width), _Side(theirs, source, ours, width)
    shared_count = max(min(a.count - a.own_count, b.count - b.own_count), 0)
    count = a.count + b.count - shared_count
    share = b.own_count / (a.own_count + b.own_count)  # Of all blends, this has the least error.
    (of_a, apart_a), (of_b, apart_b) = (side.shared_part(shared_count) for side in (a, b))
    shared_mean = (b.doubt * of_a + a.doubt * of_b) / (a.doubt + b.doubt)
    mean = (a.count * a.mean + b.count * b.mean - shared_count * shared_mean) / count
    correction = (shared_mean - mean) ** 2 - share * apart_a - (1 - share) * apart_b

    views, distances, gains = [], [], []
    means, corrections = (
        split(mean.astype(np.float32), model.widths),
        split(correction, model.widths),
    )
    for at, plan in enumerate(plans_of(model)):
        old, new = views_of(ours)[at], views_of(theirs)[at]
        x = _around(means[at], moments_of(old.gaussian(shared_of(model)[at])))
        y = _around(means[at], moments_of(new.gaussian(shared_of(source)[at])))
        # The mean squared distance from the shared images to the new mean.
        spread = share * old.total_variance + (1 - share) * new.total_variance
        spread = max(spread + float(corrections[at].sum()), 0)
        gained = y.scatter - min(shared_count * spread, x.scatter, y.scatter)
        rows = _excess(y.rows, x.rows, gained / (y.scatter or 1))
        rows = _at_energy(rows, min(_energy(rows), gained))  # Rounding errors show as excess too.
        union = Moments(count, means[at], np.vstack([x.rows, rows]), x.scatter + gained)
        gains.append(np.vstack([rows, x.rows[-1:]]))
        trained = Trained(*np.average([old.trained, new.trained], 0, [1 - share, share]))
        # A gain corrects the trust in a class of fewer images, so less of it is needed now.
        known = ((1 - share) * a.count + share * b.count) / count
        trained = trained._replace(log_gain=trained.log_gain * known)
        stored = StoredClass.of(solve(union, plan), Form.FINE, plan)
        views.append(replace(stored, trained=trained, late=old.late, rounded=old.rounded))
        distances.append(_blended(ours.distances[at], theirs.distances[at], share))
    record = ours.joined(theirs, _appended(a, b))
    return replace(with_views(record, views), distances=tuple(distances)), gains


def _appended(a: _Side, b: _Side) -> list[Taught]:
    """B's own lessons, as if they had been taught after A's."""
    mean, count, lessons = a.mean, a.count, []
    for lesson, its_mean in reversed(b.own_means.items()):
        is_known = lesson.shift or lesson.clock == lesson.size  # A first lesson needs no shift.
        lessons.append(lesson.shifted(its_mean - mean) if is_known else lesson)
        count += lesson.size
        mean = mean + (its_mean - mean) * (lesson.size / count)
    return lessons


def _around(point: Array, moments: Moments) -> Moments:
    """Scatters add up once they are taken around the same point."""
    return moments.widened((moments.mean - point)[None] * math.sqrt(moments.count))


def _excess(theirs: Array, ours: Array, share: float) -> Array:
    """Rows for the part of the scatter theirsᵀ·theirs that is not in ours, about `share` of it.

    That is the positive part of the difference. What our own images hide of it is made up from
    the whole of theirs. So it is exact if they hold all of our images, and if they hold none.
    """
    basis, small = np.linalg.qr(np.vstack([theirs, ours]).T)
    plus, minus = np.hsplit(small, [len(theirs)])
    energy, vectors = np.linalg.eigh(plus @ plus.T - minus @ minus.T)
    excess = (basis @ (vectors[:, energy > 0] * np.sqrt(energy[energy > 0]))).T
    whole, found = _energy(theirs), _energy(excess)
    fill = min(max(share * whole - found, 0) / max(whole - found, 1e-30), 1)
    return np.vstack([excess * math.sqrt(1 - fill), theirs * math.sqrt(fill)])


def _scatter(shared: Shared) -> tuple[Array, float]:
    """Rows for the scatter of all the images that were pooled, and its degrees of freedom."""
    parts = [shared.moving, *([shared.frame.covariance] if shared.frame else [])]
    rows = [part.factor.values() * math.sqrt(part.degrees_of_freedom) for part in parts]
    return np.vstack(rows), sum(part.degrees_of_freedom for part in parts)


def _energy(rows: Array) -> float:
    return float(np.square(rows).sum())


def _at_energy(rows: Array, energy: float) -> Array:
    return rows * math.sqrt(energy / (_energy(rows) or 1))


def _blended(x: DistanceStats, y: DistanceStats, share: float) -> DistanceStats:
    """Of images that come from the second with the chance `share`."""
    gap = y.mean - x.mean
    variance = (1 - share) * (x.deviation**2 + share * gap**2) + share * y.deviation**2
    return DistanceStats(x.mean + share * gap, math.sqrt(variance))
