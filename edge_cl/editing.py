"""Changes that need no images: forget, rename, resize, and going back."""

from dataclasses import replace

from .errors import BudgetExceeded, Conflict, ExtractorMismatch
from .inputs.numbers import whole_number
from .methods import METHODS, plan_for
from .model.file_format import checksum_of, encode
from .model.history import Ids
from .model.state import MAX_ID, NO_CLASS, Model


def forget(model: Model, label: str) -> Model:
    record = model.get(label)
    marks = (*model.forgotten, *record.lineage.marks(label))
    return replace(model.without(record), forgotten=tuple(dict.fromkeys(marks)))


def set_id_range(model: Model, first: int, last: int) -> Model:
    first = whole_number(first, "the first id", 0, MAX_ID)
    model = replace(
        model, id_range=range(first, whole_number(last, "the last id", first, MAX_ID) + 1)
    )
    if model.free_id > last:
        raise Conflict(f"the id {last} has been used, so no id from {first} to {last} is free")
    return model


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
    new = replace(new, id_range=model.id_range or new.id_range)  # which belongs to the device
    if new == model:
        return model
    if new.revision > model.revision and checksum_of(encode(_with_ids_of(model, new))) == checksum:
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
    retired = model.retired_ids.without(record.id for record in successor.classes) | Ids.of(gone)
    return replace(successor, next_id=max(model.next_id, successor.next_id)).retiring(retired)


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
    if (span := after.id_range) != before.id_range:
        parts.append(
            f"set the ids to {span[0]} to {span[-1]}" if span else "unset the range of ids"
        )
    others = "calibrated the model" if before.classes == after.classes else "refined the classes"
    return ", ".join(parts) or others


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
