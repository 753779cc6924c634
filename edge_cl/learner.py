"""The runtime's front door."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from . import editing, merging
from .decision import DEFAULT_ACCEPT_RATE
from .errors import BadArgument, BadImage, NoClasses
from .extractors.extractor import NOTHING_TO_CROP, Extractor
from .field import CalibrationResult, FieldImages
from .inputs.images import WHOLE_FRAME, ColorOrder, Framing, ImageLike, Images, clean_region
from .inputs.numbers import share
from .inputs.resizing import Region
from .lesson import IfExists, Lesson, LessonResult, Progress, Request
from .merging import MergeResult, OnConflict
from .methods import SIZINGS, new_model
from .model.file_format import checksum_of
from .model.state import Model, clean_label, clean_labels
from .prediction import Prediction, Predictor
from .record.folder import Record
from .record.lesson import RecordedLesson
from .reports.memory import MemoryReport
from .storage import companion
from .storage.store import Store, load, parse
from .unlabeled import Pool, UnlabeledResult

PathLike = str | os.PathLike[str]
DEFAULT_BUDGET = "1MiB"
DEFAULT_MAX_CLASSES = 100
DEFAULT_KEEP_LIMIT = "256MiB"


class Learner:
    """Learns image classes one at a time and recognises them. Use `create` or `open`."""

    def __init__(
        self, store: Store, extractor: Extractor, color_order: ColorOrder, accept_rate: float
    ) -> None:
        self.extractor = extractor
        self._store = store
        self._framing = Framing(store.model.region, color_order)
        self._accept_rate = share(accept_rate, "accept_rate")
        self._predictor: Predictor | None = None
        self._record: Record | None = None

    @classmethod
    def create(
        cls,
        path: PathLike | None,
        extractor: Extractor | PathLike,
        *,
        budget: int | str = DEFAULT_BUDGET,
        max_classes: int = DEFAULT_MAX_CLASSES,
        method: str = "residual",
        region: Sequence[float] | None = None,
        copy_extractor: bool = True,
        color_order: ColorOrder = "rgb",
        threads: int | None = None,
        accept_rate: float = DEFAULT_ACCEPT_RATE,
        allow_volatile: bool = False,
        keep_images: PathLike | None = None,
        keep_limit: int | str = DEFAULT_KEEP_LIMIT,
    ) -> Self:
        """A new, empty model whose file never grows past `budget`.

        `path=None` keeps it in memory. An existing file is never overwritten. `region` crops
        every image to (left, top, right, bottom), as fractions of the frame. `allow_volatile`
        permits saving on a root overlaid on RAM, where the model is lost at reboot.
        `keep_images` names a folder for up to `keep_limit` of lesson images and a log of changes.
        """
        extractor = as_extractor(extractor, threads)
        region = clean_region(region)
        if region != WHOLE_FRAME and not extractor.takes_images:
            raise BadArgument(NOTHING_TO_CROP)
        model = new_model(method, extractor, region, budget, max_classes)
        file = None if path is None else Path(path).absolute()
        store = Store(model, file, SIZINGS, allow_volatile=allow_volatile)
        learner = cls(store, extractor, color_order, accept_rate)
        learner._keep(keep_images, keep_limit)
        if file is not None:
            learner.save_copy(file, copy_extractor=copy_extractor)
        return learner

    @classmethod
    def open(
        cls,
        path: PathLike,
        extractor: Extractor | PathLike | None = None,
        *,
        read_only: bool = False,
        color_order: ColorOrder = "rgb",
        threads: int | None = None,
        accept_rate: float = DEFAULT_ACCEPT_RATE,
        allow_volatile: bool = False,
        keep_images: PathLike | None = None,
        keep_limit: int | str = DEFAULT_KEEP_LIMIT,
    ) -> Self:
        """A saved model. Its extractor is found in the same folder unless one is given."""
        file = Path(path).absolute()
        store = Store.open(file, SIZINGS, read_only=read_only, allow_volatile=allow_volatile)
        if extractor is None:
            extractor = companion.extractor_for(store.model, file, threads)
        extractor = as_extractor(extractor, threads)
        companion.check_match(store.model, extractor)
        learner = cls(store, extractor, color_order, accept_rate)
        if not read_only:
            learner._keep(keep_images, keep_limit)
        return learner

    def _keep(self, folder: PathLike | None, limit: int | str) -> None:
        if folder is not None:
            self._record = Record(folder, limit)
            self._store.listener = self._record.note

    @property
    def labels(self) -> list[str]:
        """In the order in which they were first learned."""
        return self._store.followed().labels

    @property
    def class_ids(self) -> dict[str, int]:
        return {record.label: record.id for record in self._store.followed().classes}

    @property
    def region(self) -> Region:
        return self._framing.region

    @property
    def framing(self) -> Framing:
        return self._framing

    def predictor(self, among: Iterable[str] | None = None) -> Predictor:
        """Answers for feature vectors, from the model as it is now."""
        self._store.check_open()
        model, predictor = self._store.followed(), self._predictor
        if not model.classes:
            raise NoClasses("the model has no classes yet; teach it one first")
        if predictor is None or predictor.model is not model:
            predictor = self._predictor = Predictor(model, self._accept_rate)
        return predictor if among is None else predictor.among(clean_labels(among))

    def learn_class(
        self,
        images: Images,
        label: str | None = None,
        *,
        class_id: int | None = None,
        if_exists: IfExists = "add",
        steps: int | None = None,
        progress: Progress | None = None,
        region: Sequence[float] | None = None,
    ) -> LessonResult:
        """Learn a class from a folder or any iterable of images. It is on disk on return.

        `progress` is called with the number of images read; raise in it to cancel.
        """
        with self.lesson(label, class_id=class_id, if_exists=if_exists, steps=steps) as lesson:
            lesson.extend(images, progress, region=region)
            return lesson.commit()

    def lesson(
        self,
        label: str | None = None,
        *,
        class_id: int | None = None,
        if_exists: IfExists = "add",
        steps: int | None = None,
    ) -> Lesson:
        """`learn_class`, frame by frame."""
        request = Request.checked(label, class_id, if_exists, steps)
        if self._record and self.extractor.takes_images:
            return RecordedLesson(self._store, self.extractor, self._framing, request, self._record)
        return Lesson(self._store, self.extractor, self._framing, request)

    def learn_unlabeled(self, images: Images) -> UnlabeledResult:
        """Refine the classes from images without labels. Those of no class are ignored."""
        self._store.check_writable()
        predictor = self.predictor()
        stream = self.extractor.stream(self.extractor.each(images), self._framing)
        return self._store.commit(Pool(stream, predictor).teach, "learn_unlabeled")

    def calibrate(self, images_by_label: Mapping[str, Images]) -> CalibrationResult:
        """Set the limits and the confidence from field images, without learning them.

        Labels that were never taught are things to reject.
        """
        self._store.check_writable()
        self.predictor()  # Refuse a model without classes before any image is read.
        if not isinstance(images_by_label, Mapping):
            raise BadArgument('calibrate takes images by label, as in {"bolt": "photos/bolt"}')
        streams = [
            (clean_label(label), self.extractor.stream(self.extractor.each(images), self._framing))
            for label, images in images_by_label.items()
        ]
        field = FieldImages(streams, self.extractor.dim)
        return self._store.commit(partial(field.calibrate, self._accept_rate), "calibrate")

    def predict(
        self,
        image: ImageLike,
        among: Iterable[str] | None = None,
        *,
        region: Sequence[float] | None = None,
    ) -> Prediction:
        """Recognise one image. `among` restricts the candidates to these labels.

        `region` takes the place of the model's, for this call.
        """
        predictor = self.predictor(among)
        framing = self.extractor.reframed(self._framing, region)
        return predictor(self.extractor.embed_one(image, framing).features)

    def predict_regions(
        self,
        image: ImageLike,
        regions: Iterable[Sequence[float]],
        among: Iterable[str] | None = None,
    ) -> list[Prediction]:
        """`predict` for each region of one image, in order. The image is decoded once."""
        predictor = self.predictor(among)
        return list(map(predictor, self.extractor.embed_regions(image, regions, self._framing)))

    def predict_many(
        self,
        images: Images,
        among: Iterable[str] | None = None,
        *,
        region: Sequence[float] | None = None,
    ) -> list[Prediction]:
        """`predict` for each image of a folder or an iterable, in order."""
        predictor = self.predictor(among)
        framing = self.extractor.reframed(self._framing, region)
        stream = self.extractor.stream(self.extractor.each(images), framing)
        return [predictor(embedded.features) for embedded in stream]

    def predict_each(
        self,
        images: Images,
        among: Iterable[str] | None = None,
        *,
        region: Sequence[float] | None = None,
    ) -> Iterator[Prediction | BadImage]:
        """`predict_many` as a stream. An unreadable image yields its error, and the rest go on."""
        labels = None if among is None else clean_labels(among)
        self.predictor(labels)  # Refuse before the first image is read.
        framing = self.extractor.reframed(self._framing, region)
        for result in self.extractor.attempts(self.extractor.each(images), framing):
            # A camera's stream never ends, so each image gets the model as it is by then.
            yield (
                result if isinstance(result, BadImage) else self.predictor(labels)(result.features)
            )

    def forget(self, label: str) -> None:
        """Drop a class and free its bytes. Its id is never used again."""
        self._store.apply(lambda model: editing.forget(model, clean_label(label)), "forget")

    def rename(self, old: str, new: str) -> None:
        """Change a label. The class keeps its id."""
        old, new = clean_label(old), clean_label(new)
        self._store.apply(lambda model: editing.rename(model, old, new), "rename")

    def merge(
        self,
        path: PathLike,
        labels: Iterable[str] | None = None,
        on_conflict: OnConflict = "error",
        *,
        dry_run: bool = False,
    ) -> MergeResult:
        """Take classes from another model. Returns the labels that changed, as a list that also
        says what was added, combined, replaced, skipped and renumbered.

        When both models have a label or an id, "combine" keeps what both have learned. "keep" skips
        the other's class, "replace" prefers it, and "renumber" only gives a new label a new id.
        """
        source = load(Path(path), SIZINGS)
        wanted = None if labels is None else clean_labels(labels)
        change = partial(merging.merge, source=source, labels=wanted, on_conflict=on_conflict)
        if dry_run:
            self._store.check_open()
            return self._store.tried(self.snapshot(), change)[1]
        return self._store.commit(change, "merge")

    @property
    def id_range(self) -> tuple[int, int] | None:
        """The first and the last id for new classes, if they are limited."""
        span = self._store.followed().id_range
        return (span[0], span[-1]) if span else None

    def set_id_range(self, first: int, last: int) -> None:
        """Take the ids of new classes from this range. Each device of a fleet gets its own."""
        self._store.apply(lambda model: editing.set_id_range(model, first, last), "set_id_range")

    def resize(self, budget: int | str | None = None, max_classes: int | None = None) -> None:
        """Move to a new budget or class count, without the images."""
        self._store.apply(lambda model: editing.resize(model, budget, max_classes), "resize")

    def memory_report(self, *, measure: bool = False) -> MemoryReport:
        """RAM is estimated unless `measure`, which takes a fresh process and some seconds."""
        return MemoryReport.of(self._store.followed(), self.extractor, measure)

    def save_copy(self, path: PathLike, *, copy_extractor: bool = True) -> None:
        """Write the model to a new file, with the extractor beside it."""
        self._store.save_copy(Path(path), self.extractor if copy_extractor else None)

    def snapshot(self) -> Model:
        """The latest saved model, as a value. Takes up what other processes have changed."""
        self._store.refresh()
        return self._store.model

    def restore(self, data: bytes) -> None:
        """Replace the whole model by the contents of a model file, once they are verified.

        The ids and revisions that were used meanwhile are not used again.
        """
        new = parse(data, Path("the new model"), SIZINGS)
        self._store.apply(lambda model: editing.restore(model, new, checksum_of(data)), "restore")

    def undo(self) -> str:
        """Take back this learner's last change, and say in words what that change was.

        Raises `Conflict` if there is none, or if someone else has changed the model since.
        """
        step = self._store.undo(editing.rewind)
        return editing.describe(step.before, step.after)

    def close(self) -> None:
        """Every change is already saved; this only ends the learner's use."""
        self._store.close()
        self._predictor = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def as_extractor(extractor: Extractor | PathLike, threads: int | None) -> Extractor:
    if isinstance(extractor, str | os.PathLike):
        return Extractor.load(extractor, threads=threads)
    if not isinstance(extractor, Extractor):
        raise BadArgument(f"expected an Extractor or the path of an ONNX file, not {extractor!r}")
    return extractor if threads is None else extractor.with_threads(threads)
