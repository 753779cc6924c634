"""A model to bytes and back. docs/file-format.md lays the bytes out."""

import math
import zlib
from collections.abc import Iterable, Sequence
from struct import Struct
from struct import error as StructError
from typing import Any

from ..errors import BadArgument, CorruptModel, NewerFormat
from ..inputs.images import clean_region
from ..quantization import Quantized, packed_bytes
from .state import (
    RECENT_LESSONS,
    RETIRED_IDS,
    SHARPNESS_STEPS,
    ClassRecord,
    DistanceStats,
    Model,
    Plan,
    Weights,
    clean_label,
)

MAGIC = b"\x89ECL"
VERSION = 1
METHOD_CODES = ("residual", "factorized_coupling", "independent_coupling")

_ENVELOPE = Struct("<4sH")  # magic, version; with the checksum, the same in every version
_SETTINGS = Struct("<B??H16s4dIH")
_PLAN = Struct("<HBHBB")
_PROGRESS = Struct(f"<QIH{SHARPNESS_STEPS}f")
_RECENT = Struct(f"<B{2 * RECENT_LESSONS}I")  # lists: a length, then a fixed number of slots
_RETIRED = Struct(f"<B{RETIRED_IDS}I")
_CLASS = Struct("<IIIeeB")
_COUNTS = Struct("<BBB")  # matrices, numbers, flags
_MATRIX = Struct("<HHB")
_NUMBER = Struct("<f")
_CHECKSUM = Struct("<I")

HEADER_BYTES = sum(
    part.size for part in (_ENVELOPE, _SETTINGS, _PLAN, _PROGRESS, _RECENT, _RETIRED, _CHECKSUM)
)
RECORD_BYTES = _CLASS.size


def planned_bytes(matrices: Iterable[tuple[int, int, int]], numbers: int) -> int:
    """The size of weights whose matrices have these rows, widths and bits."""
    data = sum(_MATRIX.size + packed_bytes(*shape) for shape in matrices)
    return _COUNTS.size + data + numbers * _NUMBER.size


def weights_bytes(weights: Weights) -> int:
    data = sum(_MATRIX.size + len(matrix.data) for matrix in weights.matrices)
    return _COUNTS.size + data + len(weights.numbers) * _NUMBER.size


def class_bytes(record: ClassRecord) -> int:
    return RECORD_BYTES + len(record.label.encode()) + weights_bytes(record.weights)


def file_bytes(model: Model) -> int:
    return HEADER_BYTES + weights_bytes(model.shared) + sum(map(class_bytes, model.classes))


def encode(model: Model) -> bytes:
    parts = [
        _ENVELOPE.pack(MAGIC, VERSION),
        _SETTINGS.pack(
            METHOD_CODES.index(model.method),
            model.takes_images,
            model.root,
            model.dim,
            bytes.fromhex(model.extractor_identity),
            *model.region,
            model.budget_bytes,
            model.max_classes,
        ),
        _PLAN.pack(*model.plan),
        _PROGRESS.pack(model.revision, model.next_id, len(model.classes), *model.calibration),
        _encode_list(_RECENT, [number for pair in model.recent_lessons for number in pair]),
        _encode_list(_RETIRED, model.retired_ids),
        *_encode_weights(model.shared),
    ]
    for record in model.classes:
        label = record.label.encode()
        distances = record.distances.log_mean, record.distances.deviation
        head = _CLASS.pack(record.id, record.images, record.last_lesson, *distances, len(label))
        parts += [head, label, *_encode_weights(record.weights)]
    body = b"".join(parts)
    return body + _CHECKSUM.pack(zlib.crc32(body))


def checksum_of(data: bytes) -> int:
    """The one with which a file ends."""
    return int.from_bytes(data[-_CHECKSUM.size :], "little")


def _encode_list(layout: Struct, numbers: Sequence[int]) -> bytes:
    return layout.pack(len(numbers), *numbers, *[0] * (layout.size // 4 - len(numbers)))


def _encode_weights(weights: Weights) -> Iterable[bytes]:
    yield _COUNTS.pack(len(weights.matrices), len(weights.numbers), weights.flags)
    for matrix in weights.matrices:
        yield _MATRIX.pack(matrix.rows, matrix.width, matrix.bits)
        yield matrix.data
    yield from map(_NUMBER.pack, weights.numbers)


def decode(data: bytes) -> Model:
    """The structure of a file. Whether its shapes suit its method is checked by the method."""
    if not data.startswith(MAGIC):
        raise CorruptModel("it is not an edge-cl model")
    body = memoryview(data)[: -_CHECKSUM.size]
    if len(body) < _ENVELOPE.size or data[len(body) :] != _CHECKSUM.pack(zlib.crc32(body)):
        raise CorruptModel("its checksum is wrong, so it was damaged or cut short")
    reader = _Reader(body)
    _, version = reader.read(_ENVELOPE)
    if version > VERSION:
        raise NewerFormat(
            f"it has format {version} and this edge-cl reads up to {VERSION}: upgrade"
        )
    try:
        model = reader.model()
    except (StructError, ValueError, IndexError, BadArgument) as error:
        raise CorruptModel(f"its contents are not valid ({error})") from error
    if version < 1 or reader.offset != len(body):
        raise CorruptModel("its version or length is not valid")
    return model


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.data, self.offset = data, 0

    def take(self, size: int) -> bytes:
        if self.offset + size > len(self.data):
            raise ValueError("a part runs past the end")
        self.offset += size
        return bytes(self.data[self.offset - size : self.offset])

    def read(self, layout: Struct) -> tuple[Any, ...]:
        values = layout.unpack(self.take(layout.size))
        if not all(math.isfinite(value) for value in values if isinstance(value, float)):
            raise ValueError("a number is not finite")
        return values

    def numbers(self, layout: Struct) -> tuple[int, ...]:
        length, *slots = self.read(layout)
        if length > len(slots):
            raise ValueError("a list is longer than its slots")
        return tuple(slots[:length])

    def model(self) -> Model:
        method, takes_images, root, dim, identity, *region, budget, most = self.read(_SETTINGS)
        plan = Plan(*self.read(_PLAN))
        revision, next_id, classes, *calibration = self.read(_PROGRESS)
        recent, retired = self.numbers(_RECENT), self.numbers(_RETIRED)
        return Model(
            method=METHOD_CODES[method],
            dim=dim,
            extractor_identity=identity.hex(),
            takes_images=takes_images,
            region=clean_region(region),
            budget_bytes=budget,
            max_classes=most,
            plan=plan,
            revision=revision,
            next_id=next_id,
            root=root,
            recent_lessons=tuple(zip(recent[::2], recent[1::2], strict=True)),
            retired_ids=retired,
            calibration=tuple(calibration),
            shared=self.weights(),
            classes=tuple(self.record() for _ in range(classes)),
        )

    def record(self) -> ClassRecord:
        class_id, images, last_lesson, log_mean, deviation, size = self.read(_CLASS)
        label = clean_label(self.take(size).decode())
        distances = DistanceStats(log_mean, deviation)
        return ClassRecord(class_id, label, images, last_lesson, distances, self.weights())

    def weights(self) -> Weights:
        matrices, numbers, flags = self.read(_COUNTS)
        return Weights(
            tuple(self.matrix() for _ in range(matrices)),
            tuple(self.read(_NUMBER)[0] for _ in range(numbers)),
            flags,
        )

    def matrix(self) -> Quantized:
        shape = self.read(_MATRIX)
        rows, width, bits = shape
        return Quantized(rows, width, bits, self.take(packed_bytes(*shape)))
