"""Taking classes from another model."""

from dataclasses import replace
from typing import Literal, get_args

from .errors import BadArgument, Conflict, ExtractorMismatch, Unsupported
from .methods import METHODS
from .model.history import Ids
from .model.limits import check_room
from .model.state import ClassRecord, Model

OnConflict = Literal["error", "combine", "keep", "replace", "renumber"]
ADVICE = 'on_conflict="combine"'


class MergeResult(list[str]):
    """The labels of the classes that a merge changed, and what became of each incoming class."""

    def __init__(self) -> None:
        self.added: list[str] = []
        self.combined: list[str] = []
        self.replaced: list[str] = []
        self.skipped: dict[str, str] = {}  # with the reason
        self.renumbered: dict[str, tuple[int, int]] = {}  # the id that it had, and the one it has
        self.warnings: list[str] = []

    def to_dict(self) -> dict[str, object]:
        return dict(vars(self))


def merge(
    before: Model, source: Model, labels: list[str] | None, on_conflict: OnConflict
) -> tuple[Model, MergeResult]:
    if on_conflict not in get_args(OnConflict):
        choices = ", ".join(get_args(OnConflict))
        raise BadArgument(f"on_conflict is one of {choices}, not {on_conflict!r}")
    if source.source != before.source or (
        before.classes and source.classes and before.root != source.root
    ):
        raise ExtractorMismatch(
            "classes move only between models with the same extractor, region and method"
        )
    result, clashes = MergeResult(), []
    pairs: list[tuple[ClassRecord | None, ClassRecord]] = []  # ours, and theirs
    twins = _renamed_twins(before, source)
    for theirs in source.classes if labels is None else map(source.get, labels):
        ours = before.find(theirs.label) or twins.get(theirs.id)
        clash, is_renamed = _clash(before, ours, theirs), theirs.id in twins
        if ours and on_conflict == "combine" and _is_uncertain(ours, theirs):
            result.warnings.append(
                f"the history of {ours.label!r} was shortened to fit the budget, so the earliest "
                "lessons of the two classes were taken to be the same"
            )
        if ours and _is_copy(ours, theirs):
            reason = "it is already here" + f", as {ours.label!r}" * is_renamed
        elif clash and (on_conflict == "error" or (ours and on_conflict == "renumber")):
            clashes.append(clash)
            continue
        elif clash and (on_conflict == "keep" or (on_conflict == "replace" and is_renamed)):
            reason = clash
        elif ours and on_conflict == "combine" and not _adds_to(ours, theirs):
            reason = "the class here has all its lessons"
        elif not ours and on_conflict == "combine" and not labels and _is_forgotten(before, theirs):
            reason = "it was forgotten here; name it among the labels to take it back"
        else:
            pairs.append((ours, theirs))
            continue
        result.skipped[theirs.label] = reason
    if clashes:
        named = "; ".join(clashes[:3]) + f"; and {len(clashes) - 3} more" * (len(clashes) > 3)
        raise Conflict(f"{named}. Nothing was merged: {ADVICE} keeps what both have learned")

    model = _taken(before, source, pairs, on_conflict == "combine", result) if pairs else before
    return _with_past_of(source, model), result


def _taken(
    model: Model,
    source: Model,
    pairs: list[tuple[ClassRecord | None, ClassRecord]],
    combine: bool,
    result: MergeResult,
) -> Model:
    method = METHODS[model.method]
    check_room(method.sizing, model, sum(ours is None for ours, _ in pairs))
    if not model.classes:
        model = replace(model, root=source.root, calibration=source.calibration)
    # A new id must be none that the source knows, or it would mean two classes in the fleet.
    ids = _with_past_of(source, model).retiring(Ids.of(record.id for record in source.classes))
    copied, combined = [], []
    for ours, theirs in pairs:
        is_free = not model.with_id(theirs.id) and theirs.id not in model.retired_ids
        if ours and (combine or not is_free):
            class_id = ours.id
        else:
            class_id = theirs.id if is_free else ids.new_id()
            ids = ids.retiring(Ids.of([class_id]))
        record = replace(theirs, id=class_id, label=ours.label if ours else theirs.label)
        result.append(record.label)
        if class_id != theirs.id:
            result.renumbered[record.label] = theirs.id, class_id
        if ours and class_id != ours.id:
            result.renumbered[record.label] = ours.id, class_id
            model = model.without(ours)
        if ours and combine:
            result.combined.append(record.label)
            combined.append(record)
        else:
            (result.replaced if ours else result.added).append(record.label)
            copied.append(record)

    if not method.import_classes:
        raise Unsupported(f"{model.method} classes cannot move to another model")
    model = model.without_lessons({record.id for record in copied})
    return method.import_classes(model, copied, combined, source)


def _with_past_of(source: Model, model: Model) -> Model:
    """What was retired or forgotten there is so here, but no class is removed for it."""
    model = model.retiring(source.retired_ids.without(record.id for record in source.classes))
    marks = set(model.forgotten)
    new = (mark for mark in source.forgotten if mark not in marks)
    return replace(model, forgotten=(*new, *model.forgotten))


def _is_forgotten(model: Model, theirs: ClassRecord) -> bool:
    """With every lesson that it has there. One that was taught more since is worth having."""
    marks = set(theirs.lineage.marks(theirs.label))
    return bool(marks) and marks <= set(model.forgotten)


def _is_uncertain(ours: ClassRecord, theirs: ClassRecord) -> bool:
    horizon = max(ours.lineage.horizon, theirs.lineage.horizon)
    behind = {each.images - each.lineage.after(horizon).images for each in (ours, theirs)}
    unlisted = not (ours.lineage.after(horizon).lessons or theirs.lineage.after(horizon).lessons)
    return len(behind) > 1 or (unlisted and ours.last_lesson != theirs.last_lesson)


def _renamed_twins(model: Model, source: Model) -> dict[int, ClassRecord]:
    """Our classes that share a lesson with one of theirs under another label, by its id."""
    ours = {
        lesson.key: record
        for record in model.classes
        if not source.find(record.label)
        for lesson in record.lineage.lessons
        if lesson.labelled
    }
    twins: dict[int, ClassRecord] = {}
    for theirs in (record for record in source.classes if not model.find(record.label)):
        # Only the first lesson counts: a later one may have gone to the wrong class.
        for lesson in theirs.lineage.lessons[:1]:
            if (twin := ours.get(lesson.key)) and twin not in twins.values():
                twins[theirs.id] = twin
    return twins


def _adds_to(ours: ClassRecord, theirs: ClassRecord) -> bool:
    return bool(ours.lineage.lacking(theirs.lineage)) or ours.joined(theirs).images > ours.images


def _is_copy(ours: ClassRecord, theirs: ClassRecord) -> bool:
    """By what they were taught, because their weights may have been rounded differently."""
    if _adds_to(ours, theirs) or _adds_to(theirs, ours):
        return False
    return not _is_uncertain(ours, theirs)


def _clash(model: Model, ours: ClassRecord | None, theirs: ClassRecord) -> str | None:
    if ours and ours.label != theirs.label:
        return f"{theirs.label!r} is {ours.label!r} here, taught differently"
    if ours:
        return f"both models have a class {theirs.label!r}, taught differently"
    if holder := model.with_id(theirs.id):
        return f"the id {theirs.id} of {theirs.label!r} belongs to {holder.label!r} here"
    if theirs.id in model.retired_ids:
        return f"the id {theirs.id} of {theirs.label!r} is retired here with a forgotten class"
    return None
