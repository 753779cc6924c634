"""Refining known classes from images without labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array
from .calibration import LIMIT, OUTLIER
from .decision import Novelty
from .errors import Unsupported
from .extractors.extractor import Embedded
from .flows.features import prepare
from .methods import METHODS, with_lineage
from .methods.collector import Digest, Reservoir
from .model.state import NO_CLASS, Model
from .prediction import Predictor

POOL_VALUES = 8_000_000  # 16 MB; a longer stream is sampled evenly
WITNESS_EVERY = 8  # of the images that could be learned
MAX_WITNESSES = 1024
# Of the change at the witnesses. They have twins in the pool, so later images change by less.
SHARE = 0.5


@dataclass(frozen=True)
class UnlabeledResult:
    images: int
    used: int  # the rest belong to no class, or were sampled out
    repeated: bool = False  # the model had these very images already, so nothing changed


class Pool:
    """The images of a stream that belong to some class, in bounded memory.

    A class that learns them comes nearer to all that resembles them, untaught look-alikes too.
    So some images are only witnesses: afterwards each limit is tightened by how much nearer they
    have come.
    """

    def __init__(self, stream: Iterable[Embedded], predictor: Predictor) -> None:
        model, self._images, self._digest = predictor.model, 0, Digest()
        size = POOL_VALUES // max(sum(model.widths), model.max_classes)
        self._known, self._doubtful = Reservoir[Array](size), Reservoir[Array](MAX_WITNESSES // 2)
        for embedded in stream:
            self._images += 1
            self._digest.add(embedded)
            answer = predictor(embedded.features)
            x = prepare(embedded.features, model.root, model.widths).astype(np.float16)
            if answer.label is not None and answer.novelty <= LIMIT:
                self._known.offer(x)
            elif answer.novelty < OUTLIER:
                self._doubtful.offer(x)

    def teach(self, model: Model) -> tuple[Model, UnlabeledResult]:
        repeated = model.has_lesson(NO_CLASS, self._digest.value)
        if repeated or not self._known.items or not model.classes:
            return model, UnlabeledResult(self._images, 0, repeated)
        if not (learn := METHODS[model.method].learn_unlabeled):
            raise Unsupported(f"{model.method} cannot learn from unlabeled images")
        known = np.stack(self._known.items)
        step = max(WITNESS_EVERY, 2 * len(known) // MAX_WITNESSES)
        held = np.arange(len(known)) % step == step - 1
        witnesses = np.vstack([known[held], *self._doubtful.items], dtype=np.float32)
        taught = _no_wider(learn(model, known[~held]), model, witnesses)
        taught = with_lineage(model, taught, self._digest.value)
        taught = taught.with_lesson(NO_CLASS, self._digest.value)
        return taught, UnlabeledResult(self._images, len(known))


def _no_wider(after: Model, before: Model, witnesses: Array) -> Model:
    if not len(witnesses):
        return after
    old, new = (METHODS[model.method].scorer(model) for model in (before, after))
    nearest = new.scores(witnesses, np.arange(len(after.classes))).argmin(axis=1)
    shifts = {}
    for position in set(nearest.tolist()):
        x, stats = witnesses[nearest == position], before.classes[position].distances
        was, now = old.distances(x, position), new.distances(x, position)
        novelty = Novelty.of(now, stats, after.calibration)
        change = novelty(now) - Novelty.of(was, stats, before.calibration)(was)
        shifts[position] = change / novelty.slope
    usual = float(np.concatenate(list(shifts.values())).mean())
    for position, record in enumerate(after.classes):
        if record.weights != before.classes[position].weights:
            # The usual shift counts as one more witness, for a class that has few or none.
            shift = SHARE * min(float(np.append(shifts.get(position, []), usual).mean()), 0.0)
            stats = tuple(replace(view, mean=view.mean + shift) for view in record.distances)
            after = after.with_class(replace(record, distances=stats))
    return after
