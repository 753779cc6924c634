"""`migrate`: a new model with the same classes and ids."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from ..decision import DEFAULT_ACCEPT_RATE
from ..errors import BadArgument, BadImage, StorageError
from ..export.presets import PRESETS, default_extractor
from ..extractors import Extractor
from ..inputs.folders import image_files, label_of, subfolders
from ..inputs.images import ColorOrder, Framing, Images
from ..learner import Learner, PathLike, as_extractor
from ..lesson import Progress
from ..methods import SIZINGS, new_model
from ..model.history import Ids
from ..model.state import Model, clean_label, clean_labels
from ..storage.durable import real_path, refuse_volatile
from ..storage.store import Store, load, refuse_to_overwrite
from .carrying import Carrier

LOW_AGREEMENT = 0.9


@dataclass(frozen=True)
class ClassMigration:
    label: str
    class_id: int
    how: Literal["images", "unlabeled", "left out"]
    images: int  # that taught it again, or the unlabeled frames that showed it
    images_before: int

    def __str__(self) -> str:
        ways = {
            "images": f"taught again from {self.images} images; it had {self.images_before}",
            "unlabeled": f"carried over; {self.images} of the unlabeled frames showed it",
            "left out": "left out, as asked",
        }
        return f"{self.label} (id {self.class_id}): {ways[self.how]}"


@dataclass(frozen=True)
class Migration:
    classes: list[ClassMigration]
    agreement: float | None  # of the two models on held-out frames, if a class was carried over
    warnings: list[str]


def migrate(
    model: PathLike,
    to: Extractor | PathLike,
    output: PathLike,
    *,
    images: PathLike | Mapping[str, Images] | None = None,
    unlabeled: Images | None = None,
    without: Iterable[str] = (),
    budget: int | str | None = None,
    extractor: Extractor | PathLike | None = None,
    color_order: ColorOrder = "rgb",
    threads: int | None = None,
    allow_volatile: bool = False,
    progress: Progress | None = None,
) -> Migration:
    """Write a new model for the extractor `to`: a file, a preset's name, or "default".

    A class that has `images` is taught again. The others are carried over through `unlabeled`
    frames, which takes the old `extractor`. A class that can go neither way is an error.
    """
    old, output = load(Path(model), SIZINGS), Path(output).absolute()
    refuse_to_overwrite(real_path(output))
    if not allow_volatile:
        refuse_volatile(real_path(output))
    if not os.access(real_path(output).parent, os.W_OK):
        raise StorageError(f"cannot write {str(output)!r}: its folder is missing or read-only")
    lessons, left_out = _by_label(images), {old.get(label).label for label in clean_labels(without)}
    carried = [label for label in old.labels if label not in lessons and label not in left_out]
    if carried and unlabeled is None:
        named = ", ".join(map(repr, carried[:20])) + ", ..." * (len(carried) > 20)
        raise BadArgument(
            f"there are no images of {named}. Give their images (--images), or unlabeled frames "
            "of the camera (--unlabeled), or leave them out (--without)"
        )
    warnings = [
        f"passing over the images of {label!r}: the model has no such class"
        for label in lessons
        if not old.find(label)
    ]

    target, numbers = _target(to, threads), count(1)
    size = old.budget_bytes if budget is None else budget
    empty = new_model(old.method, target, old.region, size, old.max_classes)
    store = Store(empty, None, SIZINGS, allow_volatile=allow_volatile)
    learner = Learner(store, target, color_order, DEFAULT_ACCEPT_RATE)

    def counted(items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            yield item
            if progress:
                progress(next(numbers))

    carrier = None
    if carried and unlabeled is not None:
        with Learner.open(model, extractor, read_only=True, threads=threads) as opened:
            framing = Framing(old.region, color_order)
            carrier = Carrier(old, opened.extractor, target, unlabeled, framing, counted)
        warnings += carrier.warnings(carried)

    classes = []
    for record in old.classes:
        label, done = (
            record.label,
            ClassMigration(record.label, record.id, "left out", 0, record.images),
        )
        if carrier and label in carried:
            carrier.carry(store, record)
            done = replace(done, how="unlabeled", images=carrier.frames_of(label))
        elif label not in left_out:
            result = learner.learn_class(
                counted(target.each(lessons[label])), label, class_id=record.id
            )
            warnings += [f"{label!r}: {warning}" for warning in result.warnings]
            done = replace(done, how="images", images=result.images)
        classes.append(done)

    agreement = carrier.finish(store, carried) if carrier else None
    if agreement is not None and agreement < LOW_AGREEMENT:
        warnings.append(
            f"the new model gives the old one's answer for only {agreement:.0%} of the held-out "
            "frames; give more frames, or images of the classes"
        )
    if old.calibration.field_sharpness:
        warnings.append("the model was calibrated with field images; calibrate the new one too")
    store.apply(lambda new: _succeeding(old, new))
    learner.save_copy(output)
    return Migration(classes, agreement, warnings)


def _by_label(images: PathLike | Mapping[str, Images] | None) -> dict[str, Images]:
    if images is None or isinstance(images, Mapping):
        return {clean_label(label): each for label, each in (images or {}).items()}
    if not isinstance(images, str | os.PathLike):
        raise BadArgument("images is a folder with one subfolder a class, or images by label")
    found: dict[str, list[Path]] = {}
    for folder in subfolders(Path(images)):
        if files := image_files(folder):
            found.setdefault(label_of(folder), []).extend(files)
    if not found:
        raise BadImage(f"{os.fspath(images)!r} has no class folders with images")
    return dict(found)


def _target(to: Extractor | PathLike, threads: int | None) -> Extractor:
    if isinstance(to, str) and not Path(to).is_file():
        if to in ("default", *PRESETS):
            to = default_extractor(None if to == "default" else to)
        elif not Path(to).suffix:
            raise BadArgument(f"{to!r} is no file, and none of default, {', '.join(PRESETS)}")
    return as_extractor(to, threads)


def _succeeding(old: Model, new: Model) -> Model:
    left_out = Ids.of(record.id for record in old.classes if not new.with_id(record.id))
    return replace(
        new.retiring(old.retired_ids | left_out),
        revision=old.revision,
        next_id=old.next_id,
        id_range=old.id_range,
        forgotten=old.forgotten,
    )
