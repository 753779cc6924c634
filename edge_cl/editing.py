"""Changes that need no images: forget, rename, merge and resize."""

from dataclasses import replace
from typing import Literal, get_args

from .errors import BadArgument, BudgetExceeded, Conflict, ExtractorMismatch
from .methods import plan_for
from .methods.head import Head
from .model.limits import check_room
from .model.state import ClassRecord, Model, Weights

OnConflict = Literal["error", "keep", "replace", "renumber"]


def forget(head: Head, label: str) -> Model:
    return head.tidied(head.model.without(head.model.get(label)))


def rename(head: Head, old: str, new: str) -> Model:
    record = head.model.get(old)
    if new == old:
        return head.model
    if head.model.find(new):
        raise Conflict(f"another class is already labelled {new!r}")
    return head.tidied(head.model.with_class(replace(record, label=new)))


def restore(head: Head, model: Model) -> Model:
    if model.source != head.model.source:
        raise ExtractorMismatch("the new model has another extractor, region or method")
    return replace(model, revision=model.revision - 1)  # Saving adds one, and it keeps its own.


def resize(head: Head, budget: int | str | None, max_classes: int | None) -> Model:
    model = head.model
    budget_bytes, max_classes, plan = plan_for(
        model.method,
        model.dim,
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
    emptied = replace(
        model,
        budget_bytes=budget_bytes,
        max_classes=max_classes,
        plan=plan,
        shared=Weights(),
        classes=(),
    )
    return head.tidied(head.replanned(emptied)) if model.classes else emptied


def merge(
    head: Head, source: Head, labels: list[str], on_conflict: OnConflict
) -> tuple[Model, list[str]]:
    if on_conflict not in get_args(OnConflict):
        choices = ", ".join(get_args(OnConflict))
        raise BadArgument(f"on_conflict is one of {choices}, not {on_conflict!r}")
    model, other = head.model, source.model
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
        return head.model, []
    check_room(head.sizing, model, sum(model.with_id(record.id) is None for record in incoming))
    if not head.model.classes:
        model = replace(model, root=other.root, calibration=other.calibration)
    merged = source.adopted(model.without_lessons({record.id for record in incoming}), incoming)
    return head.tidied(merged), [record.label for record in incoming]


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
