"""Setting the limits and the confidence from labelled field images, without learning them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .arrays import Array
from .calibration import LIMIT, sharpness_losses
from .decision import SPAN_WEIGHT, Novelty, best_sharpness, threshold_for
from .errors import BadArgument, BadImage
from .extractors.extractor import Embedded
from .flows.features import prepare
from .methods import METHODS
from .methods.collector import Reservoir
from .model.state import MAX_LOSS, Calibration, Model

MIN_IMAGES = 10  # of taught classes; a limit from fewer would be mostly chance
MAX_VALUES = 8_000_000  # 32 MB; more images are sampled evenly
PRIOR_IMAGES = 10  # what the spread from the lessons still counts for
SPAN_WEIGHTS = (SPAN_WEIGHT, 0.05, 0.3, 0.9)
MIN_GAIN = 0.01  # of area under the ROC curve, for which the span weight leaves its default


@dataclass(frozen=True)
class CalibrationResult:
    """Shares of these images, from 0 to 1, at the learner's `accept_rate`."""

    images: int  # of taught classes
    accepted_before: float
    accepted_after: float
    untaught_images: int
    rejected_before: float | None  # None when there were no untaught images
    rejected_after: float | None


class FieldImages:
    """Features by label, in bounded memory."""

    def __init__(self, streams: Iterable[tuple[str, Iterable[Embedded]]], dim: int) -> None:
        sample = Reservoir[tuple[str, Array]](MAX_VALUES // dim)
        for label, stream in streams:
            count = 0
            for count, embedded in enumerate(stream, 1):  # noqa: B007
                sample.offer((label, embedded.features))
            if not count:
                raise BadImage(f"there are no images of {label!r}")
        self._items = sample.items

    def calibrate(self, accept_rate: float, model: Model) -> tuple[Model, CalibrationResult]:
        positions = {label: position for position, label in enumerate(model.labels)}
        own = np.array([positions.get(label, -1) for label, _ in self._items], int)
        taught = own >= 0
        if taught.sum() < MIN_IMAGES:
            raise BadArgument(
                f"calibrating needs at least {MIN_IMAGES} images of taught classes, and "
                f"{taught.sum()} were given; the labels must match the model's"
            )
        scorer = METHODS[model.method].scorer(model)
        x = prepare(np.stack([features for _, features in self._items]), model.root, model.widths)
        scores = np.vstack([scorer.scores(row[None], np.arange(len(positions))) for row in x])
        nearest = scores.argmin(axis=1).tolist()
        distances = [scorer.distances(row[None], at) for row, at in zip(x, nearest, strict=True)]

        def novelties(calibration: Calibration) -> Array:
            of = partial(Novelty.of, calibration=calibration)
            pairs = zip(distances, nearest, strict=True)
            return np.hstack([of(each, model.classes[at].distances)(each) for each, at in pairs])

        def area(calibration: Calibration) -> float:
            values = novelties(calibration)
            ranks = np.searchsorted(np.sort(values[taught]), values[~taught])
            favoured = MIN_GAIN * (calibration.field_span_weight == SPAN_WEIGHT)
            return float(ranks.sum() / taught.sum() / max(len(ranks), 1)) + favoured

        # Things to reject show which of the two kinds of evidence tells them apart best.
        plain = replace(model.calibration, field_shift=0.0, field_spread=1.0, field_sharpness=0.0)
        tried = SPAN_WEIGHTS if (~taught).sum() >= MIN_IMAGES else SPAN_WEIGHTS[:1]
        plain = max((replace(plain, field_span_weight=weight) for weight in tried), key=area)
        shift, spread = _standardized(novelties(plain)[taught])
        losses = sharpness_losses(scores[taught], own[taught])
        sharpness = best_sharpness(Calibration(sharpness_losses=losses))
        new = replace(plain, field_shift=shift, field_spread=spread, field_sharpness=sharpness)

        passed = [
            novelties(each) <= threshold_for(accept_rate) for each in (model.calibration, new)
        ]
        before, after = (float(each[taught].mean()) for each in passed)
        was, now = (None if taught.all() else 1 - float(each[~taught].mean()) for each in passed)
        result = CalibrationResult(int(taught.sum()), before, after, int((~taught).sum()), was, now)
        return model if new == model.calibration else replace(model, calibration=new), result


def _standardized(novelties: Array) -> tuple[float, float]:
    """The shift and spread that make them standard normal, above the median, where limits lie.

    Quantiles decide, so that a few mislabelled images change little.
    """
    ordered, count = np.sort(novelties), len(novelties)
    at = np.array([0.5, 0.84, 0.94])
    middle, *upper = np.interp(at * (count + 1), np.arange(1, count + 1), ordered)
    spread = (sum(upper) - 2 * middle) / (1 + LIMIT)
    spread = math.sqrt((count * spread**2 + PRIOR_IMAGES) / (count + PRIOR_IMAGES))
    return float(np.clip(middle, -MAX_LOSS, MAX_LOSS)), float(np.clip(spread, 0.01, 100))
