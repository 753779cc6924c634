"""Teaching one class: the request, the change to the model, and the lesson that callers hold."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Literal, Self

import numpy as np

from .arrays import Array
from .decision import estimate_reach, recalibrated
from .errors import BadArgument, BadImage, Closed, Conflict
from .extractors import Extractor
from .inputs.images import Framing, ImageLike, Images
from .inputs.numbers import whole_number
from .methods.head import Head, HeldOut
from .methods.training_set import COMPARED, Collector, Material
from .model.limits import check_room
from .model.state import MAX_ID, ClassRecord, Model, clean_label
from .storage.store import Store

IfExists = Literal["add", "replace", "error"]
MAX_STEPS = 1_000_000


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
    loss_before: float = 0.0  # the class's negative log-likelihood, up to a constant
    loss_after: float = 0.0
    repeated: bool = False  # the class had these very images already, so nothing changed


def target(head: Head, request: Request) -> ClassRecord:
    """The class that a lesson is for: an existing record, or an empty one if there is room."""
    model, label, class_id = head.model, request.label, request.class_id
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
    check_room(head.sizing, model)
    if class_id is None:
        class_id = model.new_id()
    elif model.is_retired(class_id):
        raise Conflict(
            f"class id {class_id} is retired with a forgotten class, and ids are never reused; "
            f"every id from {model.next_id} up is free"
        )
    return ClassRecord(class_id, label or _unused_label(model, class_id))


def teach(
    head: Head, request: Request, material: Material, digest: int, root: bool
) -> tuple[Model, LessonResult]:
    record, before = target(head, request), head.model
    if record.images and request.if_exists == "replace":
        record = ClassRecord(record.id, record.label)
    if record.images and (
        record.last_lesson == digest or (record.id, digest) in before.recent_lessons
    ):
        warning = "these images were already learned for this class; nothing changed"
        return before, LessonResult(
            record.label, record.id, material.images, [warning], repeated=True
        )
    if before.classes and root != before.root:
        raise Conflict(
            "another lesson gave the model features of another kind; teach this one again"
        )

    fit = head.learn(record, material, request.steps)
    others = [other.id != record.id for other in before.classes]
    held_out = fit.held_out._replace(rivals=fit.held_out.rivals[:, np.array(others, bool)])
    taught = replace(
        fit.model.get(record.label),
        last_lesson=digest,
        reach=estimate_reach(held_out, record, before, material.images),
    )
    model = fit.model if record.images else fit.model.without_lessons([record.id])
    model = replace(
        model.with_class(taught).with_lesson(record.id, digest),
        root=root,
        calibration=recalibrated(before.calibration, held_out.own, held_out.rivals),
    )
    warnings = about_images(taught.images, material.sample[~material.varied], material.shifts)
    warnings += about_rivals(held_out, [x for x in before.labels if x != record.label])
    result = LessonResult(
        record.label, record.id, material.images, warnings, fit.loss_before, fit.loss_after
    )
    return head.tidied(model, record.id), result


def _unused_label(model: Model, number: int) -> str:
    while model.find(f"class-{number}"):
        number += 1
    return f"class-{number}"


FEW_IMAGES = 5
DUPLICATE_DISTANCE = 0.012  # squared, between unit vectors
DUPLICATE_SHARE = 0.3  # of the squared distance from an image to its altered copy
CONFUSED_SHARE = 0.25


def about_images(images: int, sample: Array, shifts: Array | None = None) -> list[str]:
    """`sample` holds prepared features of some of the images."""
    warnings = []
    if images < FEW_IMAGES:
        warnings.append(f"only {images} of at least {FEW_IMAGES} images; 20 varied ones are better")
    if len(sample := sample[:COMPARED]) > 1:
        altered = 0.0 if shifts is None else float(np.square(shifts).sum()) / max(len(shifts), 1)
        limit = max(DUPLICATE_DISTANCE, DUPLICATE_SHARE * altered)
        distances = 2 - 2 * sample @ sample.T
        if np.mean(distances[np.triu_indices(len(sample), 1)] < limit) > 0.5:
            warnings.append("the images are near-duplicates; vary the pose, distance and light")
    return warnings


def about_rivals(held_out: HeldOut, rival_labels: list[str]) -> list[str]:
    if not held_out.rivals.size:
        return []
    lost = held_out.rivals.min(axis=1) < held_out.own
    shares = np.bincount(held_out.rivals.argmin(axis=1)[lost]) / len(lost)
    return [
        f"looks like {rival_labels[rival]!r}: {shares[rival]:.0%} of held-out images went to it"
        for rival in np.flatnonzero(shares >= CONFUSED_SHARE)
    ]


Progress = Callable[[int], object]  # called with the number of images read so far


class Lesson:
    """Made by `Learner.lesson`. The model does not change until `commit`.

    As a context manager it commits on a clean exit and aborts on an exception.
    """

    def __init__(
        self, store: Store, extractor: Extractor, framing: Framing, request: Request
    ) -> None:
        store.check_writable()
        store.refresh()
        head = store.head
        target(head, request)  # Refuse now what commit would refuse after all the images.
        self._store, self._extractor = store, extractor
        self._framing, self._request = framing, request
        root = head.model.root if head.model.classes else None
        self._collector: Collector | None = Collector(head.model.dim, head.sample_size, root)
        self.result: LessonResult | None = None

    @property
    def images(self) -> int:
        """How many have been added."""
        return self._open().images

    @property
    def digest(self) -> int:
        """Of the images so far. The model remembers a lesson by it."""
        return self._open().digest

    @property
    def warnings(self) -> list[str]:
        """What is poor about the lesson so far."""
        if self.result:
            return self.result.warnings
        return about_images(self.images, self._open().preview())

    def add(self, image: ImageLike) -> None:
        """Add one image. If it is refused, the lesson goes on without it."""
        self._open().add(self._extractor.embed_one(image, self._framing))

    def extend(self, images: Images, progress: Progress | None = None) -> None:
        """Add a folder, a batch or any iterable; faster than `add` for each."""
        collector = self._open()
        with closing(self._extractor.stream(self._extractor.each(images), self._framing)) as stream:
            for embedded in stream:
                collector.add(embedded)
                if progress:
                    progress(collector.images)

    def commit(self) -> LessonResult:
        """Fit the class and save. If that fails the lesson stays open, to be tried again."""
        collector = self._open()
        if not collector.images:
            raise BadImage("the lesson has no images")
        material = collector.material(self._extractor.embed)
        self.result = self._store.commit(
            lambda head: teach(
                head, self._request, material, collector.digest, bool(collector.root)
            )
        )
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
