"""Applying one lesson to a model."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..errors import BadArgument, Conflict
from ..inputs.labels import clean_label
from ..inputs.numbers import whole_number
from ..methods.head import Head
from ..methods.material import Material
from ..model.accounting import check_room
from ..model.state import MAX_ID, ClassRecord, Model
from . import advice
from .calibration import recalibrated
from .rejection import estimate_reach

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
    warnings = advice.about_images(
        taught.images, material.sample[~material.varied], material.shifts
    )
    warnings += advice.about_rivals(held_out, [x for x in before.labels if x != record.label])
    result = LessonResult(
        record.label, record.id, material.images, warnings, fit.loss_before, fit.loss_after
    )
    return head.tidied(model, record.id), result


def _unused_label(model: Model, number: int) -> str:
    while model.find(f"class-{number}"):
        number += 1
    return f"class-{number}"
