"""Teaching one class: the request, the change to the model, and the lesson that callers hold."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from types import TracebackType
from typing import Literal, Self

import numpy as np

from .arrays import Array
from .calibration import calibrate
from .errors import BadArgument, Closed, Conflict
from .extractors import Extractor
from .inputs.images import Framing, ImageLike, Images
from .inputs.numbers import whole_number
from .methods import METHODS, with_lineage
from .methods.collector import Collector
from .methods.training_set import HeldOut, TrainingSet, mean_square, typical_distance
from .model.limits import check_room
from .model.state import MAX_ID, NO_CLASS, ClassRecord, Model, clean_label
from .storage.store import Store

IfExists = Literal["add", "replace", "error"]
Progress = Callable[[int], object]  # called with the number of images read so far

MAX_STEPS = 1_000_000
FEW_IMAGES = 5
# These only decide when to warn.
DUPLICATE_DISTANCE = 0.012  # squared, for each view
CONFUSED_SHARE = 0.25
PREVIEWED = 64
MAX_NAMED = 10


@dataclass(frozen=True)
class Request:
    label: str | None
    class_id: int | None
    if_exists: IfExists
    steps: int | None

    @classmethod
    def checked(
        cls, label: str | None, class_id: int | None, if_exists: IfExists, steps: int | None
    ) -> "Request":
        if if_exists not in ("add", "replace", "error"):
            raise BadArgument(f'if_exists is "add", "replace" or "error", not {if_exists!r}')
        return cls(
            None if label is None else clean_label(label),
            None if class_id is None else whole_number(class_id, "class_id", 0, MAX_ID),
            if_exists,
            None if steps is None else whole_number(steps, "steps", 0, MAX_STEPS),
        )


@dataclass(frozen=True)
class LessonResult:
    """What a committed lesson did."""

    label: str
    class_id: int
    images: int
    warnings: list[str]
    loss_before: float = 0.0  # what the Adam steps lower; only the change has a meaning
    loss_after: float = 0.0
    repeated: bool = False  # the class had these very images already, so nothing changed
    left_out: list[int] = field(default_factory=list)  # blank or stray images, counted from 0


class Lesson:
    """Made by `Learner.lesson`. The model does not change until `commit`.

    As a context manager it commits on a clean exit and aborts on an exception.
    """

    def __init__(
        self, store: Store, extractor: Extractor, framing: Framing, request: Request
    ) -> None:
        store.check_writable()
        store.refresh()
        model = store.model
        # Refuse now what commit would refuse after all the images.
        self._adding = bool(_target(model, request).images) and request.if_exists == "add"
        self._store, self._extractor = store, extractor
        self._framing, self._request = framing, request
        sample_size = METHODS[model.method].sample_size
        self._collector: Collector | None = Collector(model, extractor, sample_size)
        self.result: LessonResult | None = None

    @property
    def images(self) -> int:
        """How many have been added."""
        return self._open().images

    @property
    def digest(self) -> int:
        """Of the images so far. The model remembers a lesson by it."""
        return self._open().digest.value

    @property
    def warnings(self) -> list[str]:
        """What is poor about the lesson so far."""
        if self.result:
            return self.result.warnings
        return _image_warnings(self.images, _are_duplicates(self._open().preview(PREVIEWED)))

    def add(self, image: ImageLike, *, region: Sequence[float] | None = None) -> None:
        """Add one image. If it is refused, the lesson goes on without it."""
        framing = self._extractor.reframed(self._framing, region)
        self._open().add(self._extractor.embed_one(image, framing))

    def extend(
        self,
        images: Images,
        progress: Progress | None = None,
        *,
        region: Sequence[float] | None = None,
    ) -> None:
        """Add a folder, a batch or any iterable; faster than `add` for each."""
        framing = self._extractor.reframed(self._framing, region)
        collector = self._open()
        with closing(self._extractor.stream(self._extractor.each(images), framing)) as stream:
            for embedded in stream:
                collector.add(embedded)
                if progress:
                    progress(collector.images)

    def commit(self) -> LessonResult:
        """Fit the class and save. If that fails the lesson stays open, to be tried again."""
        collector = self._open()
        data = collector.training_set(self._adding)
        self.result = self._store.commit(partial(teach, self._request, data), "learn")
        self._collector = None
        return self.result

    def abort(self) -> None:
        """Drop the lesson. Does nothing once it has ended."""
        self._collector = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if kind is None and self._collector:
                self.commit()
        finally:
            self.abort()

    def _open(self) -> Collector:
        if self._collector is None:
            raise Closed("this lesson has been committed or aborted; start another")
        return self._collector


def teach(request: Request, data: TrainingSet, before: Model) -> tuple[Model, LessonResult]:
    record = _target(before, request)
    if request.if_exists == "replace":
        record = ClassRecord(record.id, record.label)
    result = partial(LessonResult, record.label, record.id, data.images + len(data.left_out))
    if record.images and before.has_lesson(record.id, data.digest):
        warning = "these images were already learned for this class; nothing changed"
        return before, result([warning], repeated=True)
    if data.widths != before.widths or (before.classes and data.root != before.root):
        raise Conflict("the model has changed to features of another kind; teach this lesson again")

    fit = METHODS[before.method].learn(before, record, data, request.steps)
    distances, calibration = calibrate(fit.held_out, data, record, before)
    taught = replace(fit.model.get(record.label), last_lesson=data.digest, distances=distances)
    # A new class may have a use for a pool of unlabeled images that was learned before.
    model = fit.model if record.images else fit.model.without_lessons([record.id, NO_CLASS])
    model = model.with_class(taught).with_lesson(record.id, data.digest)
    model = with_lineage(before, model, data.digest) if record.images else model
    model = replace(model, root=data.root, calibration=calibration)

    alike = data.images > 1 and (data.is_burst or _are_duplicates(data.sample))
    warnings = _left_out_warnings(data.left_out) + _image_warnings(taught.images, alike)
    if fit.held_out and not record.images:  # What is added is often the model's mistakes.
        warnings += _rival_warnings(fit.held_out, before.rivals_of(record))
    return model, result(warnings, fit.loss_before, fit.loss_after, left_out=[*data.left_out])


def _target(model: Model, request: Request) -> ClassRecord:
    """The class that a lesson is for: an existing record, or an empty one if there is room."""
    label, class_id = request.label, request.class_id
    by_id = model.with_id(class_id)
    existing = by_id if label is None else model.find(label)
    if by_id and by_id is not existing:
        raise Conflict(f"class id {class_id} belongs to {by_id.label!r}")
    if existing:
        if class_id not in (None, existing.id):
            raise Conflict(f"{existing.label!r} has the id {existing.id}, and ids never change")
        if request.if_exists == "error":
            raise Conflict(f'{existing.label!r} is already learned, and if_exists is "error"')
        return existing
    check_room(METHODS[model.method].sizing, model)
    if class_id is None:
        class_id = model.new_id()
    elif class_id in model.retired_ids:
        raise Conflict(
            f"class id {class_id} is retired with a forgotten class, and ids are never reused; "
            f"every id from {model.next_id} up is free"
        )
    return ClassRecord(class_id, label or _unused_label(model, class_id))


def _unused_label(model: Model, number: int) -> str:
    while model.find(f"class-{number}"):
        number += 1
    return f"class-{number}"


def _are_duplicates(sample: Array) -> bool:  # prepared features
    return len(sample) > 1 and typical_distance(sample) < DUPLICATE_DISTANCE * mean_square(sample)


def _image_warnings(images: int, alike: bool) -> list[str]:
    warnings = []
    if images < FEW_IMAGES:
        warnings.append(f"only {images} of at least {FEW_IMAGES} images; 20 varied ones are better")
    if alike:
        warnings.append("the images are near-duplicates; vary the pose, distance and light")
    return warnings


def _left_out_warnings(places: Sequence[int]) -> list[str]:
    named = ", ".join(map(str, places[:MAX_NAMED])) + ", ..." * (len(places) > MAX_NAMED)
    return [f"left out {len(places)} blank or stray images (counting from 0): {named}"] * bool(
        places
    )


def _rival_warnings(held_out: HeldOut, rivals: Sequence[ClassRecord]) -> list[str]:
    shares = np.bincount(held_out.nearest)[: len(rivals)] / len(held_out.nearest)
    return [
        f"looks like {rivals[at].label!r}: {shares[at]:.0%} of held-out images went to it"
        for at in np.flatnonzero(shares >= CONFUSED_SHARE).tolist()
    ]
