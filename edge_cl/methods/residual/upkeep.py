"""Keeping the shared layer true to the classes, and the file inside its budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...model.file_format import class_bytes, file_bytes
from ...model.state import ClassRecord, Model, Weights
from . import coding
from .coding import Form
from .shared import Shared


def enrolled(shared: Shared, model: Model, record: ClassRecord) -> tuple[Shared, ClassRecord]:
    """Decide whether a class is to shape the shared layer.

    One that takes the place of a forgotten class does not, or learning and forgetting over and
    over would wash the lasting classes out of it.
    """
    classes = len(model.classes) + (model.with_id(record.id) is None)
    if shared.settled or coding.is_pooled(record) or classes <= shared.classes:
        return shared, record
    return replace(shared, classes=shared.classes + 1), coding.flagged(record, pooled=True)


def refreshed(model: Model) -> Model:
    """Make the shared layer anew once most of the classes that shaped it are gone.

    Not while a class is packed in its frame: that class would have to be rounded again.
    """
    shared = Shared.read(model.shared, model.dim)
    if not model.classes:
        return replace(model, shared=Weights())
    if 2 * sum(map(coding.is_pooled, model.classes)) >= shared.classes or any(
        coding.form_of(record) is Form.PACKED for record in model.classes
    ):
        return model
    fresh = replace(Shared.read(Weights(), model.dim), classes=len(model.classes))
    for record in model.classes:
        moments = coding.decode(record, shared).moments()
        fresh = fresh.pooled(moments, max(moments.count - 1, 0.5), model.plan)
    classes = tuple(coding.flagged(record, pooled=True) for record in model.classes)
    return replace(model, shared=fresh.weights(), classes=classes)


def within_budget(model: Model, favoured_id: int | None) -> Model:
    """Step classes down a form until the file fits."""
    excess = file_bytes(model) - model.budget_bytes
    shared = Shared.read(model.shared, model.dim)
    while excess > 0:
        loose = (r for r in model.classes if coding.form_of(r) is not Form.PACKED)
        record = min(loose, key=lambda r: (r.id == favoured_id, coding.form_of(r)))
        form = Form(coding.form_of(record) + 1)
        if form is Form.PACKED and not shared.settled:
            means = np.stack([coding.decode_mean(r, shared) for r in model.classes])
            model = replace(model, shared=shared.settle(means, model.plan).weights())
            shared = Shared.read(model.shared, model.dim)
            excess = file_bytes(model) - model.budget_bytes
            continue
        smaller = coding.recoded(record, shared, form, shared, model.plan)
        model = model.with_class(smaller)
        excess -= class_bytes(record) - class_bytes(smaller)
    return model


def adopted(model: Model, records: Sequence[ClassRecord], source: Shared) -> Model:
    """Classes from a model whose shared layer is `source`.

    That layer knows more of how they vary than their own rows do, so it is what gets pooled.
    """
    shared, freedom = Shared.read(model.shared, model.dim), 0.0
    for record in records:
        shared, record = enrolled(shared, model, coding.flagged(record, pooled=False))
        freedom += coding.is_pooled(record) * (coding.evidence_of(record) - 0.5)
        model = model.with_class(coding.recoded(record, source, Form.DRAFT, shared, model.plan))
    freedom = min(freedom, source.freedom)
    return replace(
        model, shared=shared.pooled(source.moments(freedom), freedom, model.plan).weights()
    )


def replanned(model: Model, emptied: Model) -> Model:
    if emptied.plan == model.plan:
        return replace(emptied, shared=model.shared, classes=model.classes)
    old, plan = Shared.read(model.shared, model.dim), emptied.plan
    new = old.loosened(plan)
    classes = tuple(coding.recoded(record, old, Form.DRAFT, new, plan) for record in model.classes)
    return replace(emptied, shared=new.weights(), classes=classes)
