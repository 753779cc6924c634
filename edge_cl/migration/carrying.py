"""Carrying classes to another extractor without their images.

Both extractors see the same unlabeled frames, which gives a map between their features. Vectors
are drawn from an old class, mapped, and given the map's own errors. With the frames that show the
class, they make an ordinary lesson. Frames that were held out of all this then set the limits.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from ..arrays import Array
from ..calibration import LIMIT, OUTLIER
from ..decision import DEFAULT_ACCEPT_RATE, Novelty
from ..errors import BadImage, Unsupported
from ..extractors.extractor import Embedded, Extractor
from ..flows.features import prepare, wants_root
from ..inputs.augment import augment
from ..inputs.images import Framing, Images, each_image
from ..lesson import Request, teach
from ..methods import METHODS
from ..methods.collector import Collector
from ..model.state import ClassRecord, Model
from ..prediction import Predictor
from ..storage.store import Store
from .feature_map import FeatureMap

MIN_FRAMES = 20
MAX_FRAMES, MAX_COPIES = 1500, 4  # These bound the time, as does the next.
PAIRS = 1500  # Fewer frames are made up to this with altered copies; each has at least one.
RUN = 4  # Neighbouring frames give each other away, so they are held out together.
WITNESS_EVERY = 5  # runs
SAMPLES = 48  # in a lesson; at most half are frames
FEW_FRAMES = 3  # of a class. With fewer, the map is as good as new to it.
PRIOR_WITNESSES = 5  # what the usual shift counts for, beside a class's own witnesses
CHUNK = 64

Counted = Callable[[Iterable[Any]], Iterator[Any]]


class Carrier:
    def __init__(
        self,
        old: Model,
        source: Extractor,
        target: Extractor,
        frames: Images,
        framing: Framing,
        counted: Counted,
    ) -> None:
        if not (sampler := METHODS[old.method].sampler):
            raise Unsupported(f"{old.method} classes need their images to move to an extractor")
        if not (source.takes_images and target.takes_images):
            raise Unsupported("unlabeled frames are of no use to an extractor of feature vectors")
        self._old, self._target, self._sampler = old, target, sampler
        x, y, self._unreadable = _paired(source, target, _spread(frames), framing, counted)
        answers = list(map(Predictor(old, DEFAULT_ACCEPT_RATE), x[:, 0]))
        self._labels = np.array([answer.label or "" for answer in answers])
        self._novelties = np.array([answer.novelty for answer in answers])
        self._features = y[:, 0]

        runs = np.arange(len(x)) // RUN
        self._held = runs % WITNESS_EVERY == WITNESS_EVERY // 2
        used, versions = ~self._held, x.shape[1]
        self._root = len(target.views) == 1 and wants_root(self._features)
        self._map = FeatureMap(
            prepare(np.vstack(x[used]), old.root, old.widths),
            prepare(np.vstack(y[used]), self._root, tuple(target.views.values())),
        )
        nearest = np.array([answer.nearest for answer in answers])
        self._errors, self._errors_if_unseen = (
            self._map.errors(groups[used].repeat(versions))[::versions]
            for groups in (runs, nearest)
        )

    def frames_of(self, label: str) -> int:
        return int(np.count_nonzero(self._labels == label))

    def warnings(self, labels: Sequence[str]) -> list[str]:
        warnings = [f"passing over a frame: {error}" for error in self._unreadable]
        if unseen := [label for label in labels if self.frames_of(label) < FEW_FRAMES]:
            warnings.append(
                f"few frames or none showed {', '.join(map(repr, unseen))}; such classes come "
                "over less well, so check them"
            )
        return warnings

    def carry(self, store: Store, record: ClassRecord) -> None:
        chance = np.random.default_rng(record.id)
        frames = self._features[~self._held & (self._labels == record.label)]
        errors = self._errors if len(frames) >= FEW_FRAMES else self._errors_if_unseen
        errors = errors[chance.choice(len(errors), SAMPLES, replace=len(errors) < SAMPLES)]
        vectors = self._map(self._sampler.draw(self._old, record, SAMPLES, chance))
        vectors += errors - errors.mean(axis=0)
        if self._root:  # which the lesson takes again
            vectors *= np.abs(vectors)
        frames = chance.permutation(frames)[: SAMPLES // 2]
        vectors[chance.permutation(SAMPLES)[: len(frames)]] = frames

        collector = Collector(store.model, self._target, METHODS[self._old.method].sample_size)
        for vector in vectors:
            collector.add(Embedded(vector, vector))
        request = Request(record.label, record.id, "error", None)
        store.commit(partial(teach, request, collector.training_set()))

    def finish(self, store: Store, labels: Sequence[str]) -> float | None:
        """Returns how often the new model agrees with the old on the held-out frames."""
        store.apply(lambda model: self._with_limits(self._with_pasts(model, labels), labels))
        predictor = Predictor(store.model, DEFAULT_ACCEPT_RATE)
        rows = np.flatnonzero(self._held & np.isin(self._labels, store.model.labels))
        agreed = [predictor(self._features[row]).nearest == self._labels[row] for row in rows]
        return float(np.mean(agreed)) if agreed else None

    def _with_pasts(self, model: Model, labels: Sequence[str]) -> Model:
        """A class still stands for the images that taught it, not for the vectors drawn here."""
        for old in map(self._old.get, labels):
            lessons = old.lessons and old.lessons._replace(
                lessons=tuple(each._replace(shift=None) for each in old.lessons.lessons)
            )
            record = self._sampler.counted_as(model.get(old.label), old)
            record = replace(record, images=old.images, last_lesson=old.last_lesson)
            model = model.with_class(replace(record, lessons=lessons))
        return replace(model, recent_lessons=())

    def _with_limits(self, model: Model, labels: Sequence[str]) -> Model:
        """Drawn vectors lie nearer to their class than real images do."""
        scorer = METHODS[model.method].scorer(model)
        x = prepare(self._features[self._held], model.root, model.widths)
        nearest = scorer.scores(x, np.arange(len(model.classes))).argmin(axis=1)
        carried = np.isin(np.array(model.labels)[nearest], labels)
        was = self._novelties[self._held]
        witnesses = np.flatnonzero(carried & (was < OUTLIER))
        if not len(witnesses):
            return model
        now, slopes = np.empty((2, len(witnesses)))
        for at, row in enumerate(witnesses):
            distances = scorer.distances(x[row, None], nearest[row])
            novelty = Novelty.of(
                distances, model.classes[nearest[row]].distances, model.calibration
            )
            now[at], slopes[at] = novelty(distances)[0], novelty.slope
        was, nearest = was[witnesses], nearest[witnesses]

        # A class's own witnesses say how it differs from the others, and all say how many pass.
        changes = now - was
        totals = np.bincount(nearest, changes - changes.mean(), len(model.classes))
        shifts = totals / (np.bincount(nearest, minlength=len(totals)) + PRIOR_WITNESSES)
        passed = min(float(np.mean(was <= LIMIT)), DEFAULT_ACCEPT_RATE)
        # Frames that taught the old model seem too near in both, but far more so in the old one.
        # Following it below the novelty of a usual image would accept nearly anything.
        old_edge, new_edge = np.quantile(
            [was, now - shifts[nearest]], passed, axis=1, method="weibull"
        )
        shifts += new_edge - np.clip(old_edge, 0, LIMIT)
        for record, shift in zip(model.classes, shifts / slopes.mean(), strict=True):
            if record.label in labels:
                stats = tuple(replace(view, mean=view.mean + shift) for view in record.distances)
                model = model.with_class(replace(record, distances=stats))
        return model


def _spread(images: Images) -> list[Any]:
    """At most `MAX_FRAMES`, from all over."""
    frames = [
        np.array(each) if isinstance(each, np.ndarray) else each for each in each_image(images)
    ]
    places = np.linspace(0, len(frames) - 1, min(len(frames), MAX_FRAMES)).round().astype(int)
    return [frames[place] for place in places]


def _paired(
    source: Extractor, target: Extractor, frames: Sequence[Any], framing: Framing, counted: Counted
) -> tuple[Array, Array, list[BadImage]]:
    """Each extractor's features [n, versions, d] of each frame and of its altered copies."""
    copies = min(max(PAIRS // max(len(frames), 1) - 1, 1), MAX_COPIES)
    old: list[Array] = []
    new: list[Array] = []
    unreadable: list[BadImage] = []
    for start in range(0, len(frames), CHUNK):
        chunk = frames[start : start + CHUNK]
        results = zip(
            source.attempts(chunk, framing), target.attempts(counted(chunk), framing), strict=True
        )
        pairs = []
        for x, y in results:
            if isinstance(x, BadImage) or isinstance(y, BadImage):
                unreadable += [each for each in (x, y) if isinstance(each, BadImage)][:1]
            else:
                pairs.append((x, y))
        # Both must see the same copy, so it is made from the pixels of the one that sees more.
        pixels = [max(x.source, y.source, key=np.size) for x, y in pairs]
        altered = list(augment(list(islice(cycle(pixels), copies * len(pixels)))))
        for side, (extractor, found) in enumerate([(source, old), (target, new)]):
            of_copies = extractor.embed(altered).reshape(copies, len(pairs), extractor.dim)
            found += [
                np.vstack([pair[side].features, of_copies[:, at]]) for at, pair in enumerate(pairs)
            ]
    if len(old) < MIN_FRAMES:
        raise BadImage(
            f"carrying classes over needs at least {MIN_FRAMES} unlabeled frames, and there are "
            f"{len(old)} that can be read; ten or more of each class are better"
        )
    return np.stack(old), np.stack(new), unreadable
