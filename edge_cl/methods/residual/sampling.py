"""Drawing vectors from a class, to carry it to another extractor."""

import math
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...model.state import ClassRecord, Model
from .fit import moments_of
from .packing import MIN_VARIANCE, shared_of, views_of, with_views

# Unseen images vary in the class's own directions and in the shared ones. Neither is favoured.
OWN_SHARE = 0.5


def draw(model: Model, record: ClassRecord, count: int, chance: "np.random.Generator") -> Array:
    """[count, d], with exactly the class's mean."""
    parts = []
    for stored, shared in zip(views_of(record), shared_of(model), strict=True):
        moments = moments_of(stored.gaussian(shared))
        own = moments.rows * math.sqrt(OWN_SHARE / moments.count)
        left = max(moments.total_variance - float(np.square(own).sum()), 0.0)
        usual = shared.layer.basis * math.sqrt(left / max(shared.total_variance, MIN_VARIANCE))
        rows = np.vstack([own, usual])
        deviations = chance.standard_normal((count, len(rows)), np.float32) @ rows
        parts.append(moments.mean + deviations - deviations.mean(axis=0))
    return np.hstack(parts)


def counted_as(record: ClassRecord, other: ClassRecord) -> ClassRecord:
    count = views_of(other)[0].count
    return with_views(record, [replace(view, count=count) for view in views_of(record)])
