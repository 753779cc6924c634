"""Changes that need no images: forget, rename, merge and resize."""

from dataclasses import replace
from typing import Literal, get_args

from .errors import BadArgument, BudgetExceeded, Conflict, ExtractorMismatch, Unsupported
from .methods import METHODS, plan_for
from .model.file_format import checksum_of, encode
from .model.limits import check_room
from .model.state import NO_CLASS, RETIRED_IDS, ClassRecord, Model

OnConflict = Literal["error", "keep", "replace", "renumber"]


def forget(model: Model, label: str) -> Model:
    return model.without(model.get(label))


def rename(model: Model, old: str, new: str) -> Model:
    record = model.get(old)
    if new == old:
        return model
    if model.find(new):
        raise Conflict(f"another class is already labelled {new!r}")
    return model.with_class(replace(record, label=new))


def restore(model: Model, new: Model, checksum: int) -> Model:
    if new.source != model.source:
        raise ExtractorMismatch("the new model has another extractor, region or method")
    if new == model:
        return model
    if new.revision > model.revision and _with_ids_of(model, new) == new:
        return replace(new, revision=new.revision - 1)  # Saving adds one, and so gives its bytes.
    return rewind(model, new, checksum)


def rewind(model: Model, earlier: Model, checksum: int = 0) -> Model:
    """The classes of `earlier` as the next revision of `model`. `checksum` is of its file."""
    receipt = _receipt(checksum_of(encode(model)), checksum)
    earlier = _with_ids_of(model, earlier).with_lesson(NO_CLASS, receipt)
    return replace(earlier, revision=max(model.revision, earlier.revision - 1))


def was_rewound(model: Model, from_checksum: int, to_checksum: int = 0) -> bool:
    """For a caller that never got its answer: whether that file was lately undone or replaced."""
    return model.has_lesson(NO_CLASS, _receipt(from_checksum, to_checksum))


def _receipt(from_checksum: int, to_checksum: int) -> int:
    return (from_checksum + to_checksum) % 2**32


def _with_ids_of(model: Model, successor: Model) -> Model:
    """No id that `model` has used is free in its successor."""
    gone = {record.id for record in model.classes} - {record.id for record in successor.classes}
    retired = sorted({*successor.retired_ids, *model.retired_ids, *gone})[-RETIRED_IDS:]
    next_id = max(model.next_id, successor.next_id)
    return replace(successor, retired_ids=tuple(retired), next_id=next_id)


def describe(before: Model, after: Model) -> str:
    """What a change did, as in "learned 'bolt' (20 images)"."""
    parts = [f"forgot {r.label!r}" for r in before.classes if not after.with_id(r.id)]
    for new in after.classes:
        if not (old := before.with_id(new.id)):
            parts.append(f"learned {new.label!r} ({new.images} images)")
            continue
        if old.label != new.label:
            parts.append(f"renamed {old.label!r} to {new.label!r}")
        if (old.images, old.last_lesson) != (new.images, new.last_lesson):
            parts.append(f"taught {new.label!r} again (now {new.images} images)")
    if (before.budget_bytes, before.max_classes) != (after.budget_bytes, after.max_classes):
        parts.append(f"resized to {after.budget_bytes} bytes and {after.max_classes} classes")
    return ", ".join(parts) or "refined the classes"


def resize(model: Model, budget: int | str | None, max_classes: int | None) -> Model:
    budget_bytes, max_classes, plan = plan_for(
        model.method,
        model.widths if model.classes else model.views,  # Classes cannot gain a view.
        model.budget_bytes if budget is None else budget,
        model.max_classes if max_classes is None else max_classes,
    )
    if max_classes < len(model.classes):
        raise BudgetExceeded(
            f"the model has {len(model.classes)} classes, more than max_classes={max_classes}; "
            "forget some first"
        )
    if (budget_bytes, max_classes) == (model.budget_bytes, model.max_classes):
        return model
    model = replace(model, budget_bytes=budget_bytes, max_classes=max_classes)
    if not model.classes:
        return replace(model, plan=plan)
    return METHODS[model.method].sizing.with_plan(model, plan)


def merge(
    before: Model, other: Model, labels: list[str], on_conflict: OnConflict
) -> tuple[Model, list[str]]:
    if on_conflict not in get_args(OnConflict):
        choices = ", ".join(get_args(OnConflict))
        raise BadArgument(f"on_conflict is one of {choices}, not {on_conflict!r}")
    model, method = before, METHODS[before.method]
    if other.source != model.source or (
        model.classes and other.classes and model.root != other.root
    ):
        raise ExtractorMismatch(
            "classes move only between models with the same extractor, region and method"
        )
    incoming = []
    for record in map(other.get, labels):
        same_label, same_id = model.find(record.label), model.with_id(record.id)
        if same_label and _is_copy(same_label, record):
            continue
        if clash := _clash(model, record):
            if on_conflict == "keep":
                continue
            if on_conflict == "replace":
                if same_label and same_label is not same_id:
                    model = model.without(same_label)
            elif on_conflict == "renumber" and not same_label:
                model = replace(model, next_id=max(model.next_id, other.next_id))
                record = replace(record, id=model.new_id())
                model = replace(model, next_id=record.id + 1)
            else:
                ways = '"keep" or "replace"' if same_label else '"keep", "replace" or "renumber"'
                raise Conflict(f"{clash}; nothing was merged: set on_conflict to {ways}")
        incoming.append(record)
    if not incoming:
        return before, []
    check_room(method.sizing, model, sum(model.with_id(record.id) is None for record in incoming))
    if not before.classes:
        model = replace(model, root=other.root, calibration=other.calibration)
    if not method.import_classes:
        raise Unsupported(f"{model.method} classes cannot move to another model")
    model = model.without_lessons({record.id for record in incoming})
    return method.import_classes(model, incoming, other), [record.label for record in incoming]


def _is_copy(ours: ClassRecord, theirs: ClassRecord) -> bool:
    """By what they were taught, because their weights may have been rounded differently."""
    return (ours.images, ours.last_lesson) == (theirs.images, theirs.last_lesson)


def _clash(model: Model, record: ClassRecord) -> str | None:
    if model.find(record.label):
        return f"both models have a class {record.label!r}, taught differently"
    if holder := model.with_id(record.id):
        return f"the id {record.id} of {record.label!r} belongs to {holder.label!r} here"
    if model.is_retired(record.id):
        return f"the id {record.id} of {record.label!r} is retired here with a forgotten class"
    return None
