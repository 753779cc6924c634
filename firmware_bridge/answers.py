"""The runtime's results as bytes and back.

What firmware needs comes first, so that a client with small frames can ignore the rest.
"""

import json
from dataclasses import asdict, dataclass, fields, is_dataclass
from struct import Struct
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from ..inputs.resizing import Region
from ..lesson import LessonResult
from ..model.state import Model, clean_label
from ..prediction import Prediction
from ..reports.memory import MemoryReport
from .errors import BadFrame
from .protocol import (
    MAX_FRAME_BYTES,
    MIN_FRAME_BYTES,
    NONE,
    U16,
    U32,
    VERSION,
    Feature,
    Reader,
    pack_text,
    printable,
)

_INFO = Struct("<BBHIQIHH4d")
_PREDICTION = Struct("<Iffd")  # class id, confidence and novelty for firmware, novelty in full
_SHARE = Struct("<d")
_LESSON = Struct("<II?dd")  # class id, images, repeated, loss before and after
_REPORT = Struct("<IIHHQ")  # file bytes, budget bytes, classes, classes left, revision


@dataclass(frozen=True)
class ServerInfo:
    """What the server says in the handshake."""

    features: Feature
    max_frame_bytes: int
    session: int
    revision: int
    max_image_bytes: int
    feature_dim: int
    classes: int
    region: Region


def pack_info(model: Model, session: int, features: Feature, max_image_bytes: int) -> bytes:
    sizes = max_image_bytes, model.dim, len(model.classes)
    return _INFO.pack(
        VERSION, features, MAX_FRAME_BYTES, session, model.revision, *sizes, *model.region
    )


def read_info(answer: Reader) -> ServerInfo:
    _, features, frame, session, revision, image, dim, classes, *region = answer.take(_INFO)
    if frame < MIN_FRAME_BYTES:
        raise BadFrame(f"the server takes frames of only {frame} bytes")
    left, top, right, bottom = region
    return ServerInfo(
        Feature(features), frame, session, revision, image, dim, classes, (left, top, right, bottom)
    )


def pack_prediction(prediction: Prediction, top: int) -> bytes:
    class_id = NONE if prediction.class_id is None else prediction.class_id
    novelty = prediction.novelty
    ranking = (_SHARE.pack(share) + pack_text(label) for label, share in prediction.top(top or 1))
    return _PREDICTION.pack(class_id, prediction.confidence, novelty, novelty) + b"".join(ranking)


def read_prediction(answer: Reader) -> Prediction:
    class_id, _, _, novelty = answer.take(_PREDICTION)
    labels: list[str] = []
    shares: list[float] = []
    while answer or not labels:
        shares += answer.take(_SHARE)
        labels.append(clean_label(answer.text()))
    label, known_id = (None, None) if class_id == NONE else (labels[0], class_id)
    return Prediction(label, known_id, labels[0], shares[0], novelty, labels, np.array(shares))


def pack_lesson(result: LessonResult) -> bytes:
    losses = result.loss_before, result.loss_after
    fixed = _LESSON.pack(result.class_id, result.images, result.repeated, *losses)
    return fixed + pack_text(result.label, *result.warnings)


def read_lesson(answer: Reader) -> LessonResult:
    class_id, images, repeated, before, after = answer.take(_LESSON)
    label = clean_label(answer.text())
    return LessonResult(label, class_id, images, read_warnings(answer), before, after, repeated)


def read_warnings(answer: Reader) -> list[str]:
    warnings = []
    while answer:
        warnings.append(printable(answer.text()))
    return warnings


def pack_classes(model: Model, first: int) -> bytes:
    entries = (U32.pack(record.id) + pack_text(record.label) for record in model.classes[first:])
    return U16.pack(len(model.classes)) + b"".join(entries)


def read_classes(answer: Reader) -> dict[str, int]:
    entries = [(answer.number(U32), answer.text()) for _ in range(answer.number(U16))]
    return {clean_label(label): class_id for class_id, label in entries}


def pack_report(report: MemoryReport) -> bytes:
    counts = len(report.classes), report.classes_left
    fixed = _REPORT.pack(report.file_bytes, report.budget_bytes, *counts, report.revision)
    return fixed + json.dumps(asdict(report), separators=(",", ":")).encode()


def read_report(answer: Reader) -> MemoryReport:
    answer.take(_REPORT)
    try:
        report: MemoryReport = _rebuild(MemoryReport, json.loads(answer.rest()))
    except (ValueError, TypeError, RecursionError) as error:
        raise BadFrame(
            f"cannot read the server's report; is it the same release of edge-cl? ({error})"
        ) from error
    return report


def _rebuild(kind: Any, value: Any) -> Any:
    """The inverse of `asdict`. Fields that a newer server adds are passed over."""
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        names = [field.name for field in fields(kind) if field.name in value]
        return kind(**{name: _rebuild(hints[name], value[name]) for name in names})
    if get_origin(kind) is list:
        return [_rebuild(get_args(kind)[0], item) for item in value]
    if isinstance(value, str) and any(c < " " or "\x7f" <= c <= "\x9f" for c in value):
        raise ValueError("it holds control characters")
    return value
