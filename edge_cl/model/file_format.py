"""A model to bytes and back. docs/file-format.md lays the bytes out."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from struct import Struct
from struct import error as StructError
from typing import Any

from ..errors import BadArgument, CorruptModel, NewerFormat
from ..extractors.extractor import MAX_VIEWS
from ..inputs.images import clean_region
from ..quantization import MIN_BITS, Quantized, packed_bytes
from .history import Ids, Lineage
from .history_format import RESERVED_BYTES, encode_history, is_unlisted, read_history, shortened
from .state import (
    MAX_LOSS,
    RECENT_LESSONS,
    SHARPNESS_STEPS,
    Calibration,
    ClassRecord,
    DistanceStats,
    Model,
    Plan,
    Weights,
    clean_label,
)

MAGIC = b"\x89ECL"
VERSION = 2
METHOD_CODES = ("residual", "factorized_coupling", "independent_coupling")

_ENVELOPE = Struct("<4sH")  # magic, version; with the checksum, the same in every version
_SETTINGS = Struct("<B??H16s4dIH")
_PLAN = Struct("<HBHBB")
_PROGRESS = Struct("<QIH")
_RECENT = Struct(f"<B{2 * RECENT_LESSONS}I")  # lists: a length, then a fixed number of slots
_VIEWS = Struct(f"<B{MAX_VIEWS}H")  # how many are in use, then the widths of all and zeros
_CALIBRATION = Struct(f"<{7 + SHARPNESS_STEPS}e")
_CLASS = Struct("<IIIB")
_UNLISTED = 1 << 31  # added to the images of a class whose history had to go
_DISTANCES = Struct("<ee")
_COUNTS = Struct("<BB")  # matrices and flags in four bits each; numbers
_MATRIX = Struct("<HH")  # rows in 12 bits and bits in 4; width
_NUMBER = Struct("<f")
_CHECKSUM = Struct("<I")

_HEADER = _ENVELOPE, _SETTINGS, _PLAN, _PROGRESS, _VIEWS, _CALIBRATION, _RECENT
HEADER_BYTES = RESERVED_BYTES + sum(part.size for part in (*_HEADER, _CHECKSUM))
RECORD_BYTES, DISTANCES_BYTES = _CLASS.size, _DISTANCES.size


def planned_bytes(matrices: Iterable[tuple[int, int, int]], numbers: int) -> int:
    """The size of weights whose matrices have these rows, widths and bits."""
    data = sum(_MATRIX.size + packed_bytes(*shape) for shape in matrices)
    return _COUNTS.size + data + numbers * _NUMBER.size


def weights_bytes(views: Iterable[Weights]) -> int:
    return sum(weights.decoded(_view_bytes) for weights in views)


def _view_bytes(weights: Weights) -> int:
    matrices = sum(_MATRIX.size + len(matrix.data) for matrix in weights.matrices)
    return _COUNTS.size + matrices + len(weights.numbers) * _NUMBER.size


def class_bytes(record: ClassRecord) -> int:
    head = RECORD_BYTES + len(record.label.encode()) + len(record.distances) * DISTANCES_BYTES
    return head + weights_bytes(record.weights)


def header_bytes(model: Model) -> int:
    """All but the weights and the classes."""
    return HEADER_BYTES - RESERVED_BYTES + len(encode_history(model))


def file_bytes(model: Model) -> int:
    return header_bytes(model) + weights_bytes(model.shared) + sum(map(class_bytes, model.classes))


def encode(model: Model) -> bytes:
    *ranks_and_bits, views_in_use = model.plan
    *calibration, losses = astuple(model.calibration)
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
        _PLAN.pack(*ranks_and_bits),
        _PROGRESS.pack(model.revision, model.next_id, len(model.classes)),
        _VIEWS.pack(views_in_use, *model.views, *[0] * (MAX_VIEWS - len(model.views))),
        _CALIBRATION.pack(*calibration, *losses),
        _encode_list(_RECENT, [number for pair in model.recent_lessons for number in pair]),
        *_encode_weights(model.shared),
    ]
    for record in model.classes:
        label, images = record.label.encode(), record.images + _UNLISTED * is_unlisted(record)
        parts += [_CLASS.pack(record.id, images, record.last_lesson, len(label)), label]
        parts += [_DISTANCES.pack(stats.mean, stats.deviation) for stats in record.distances]
        parts += _encode_weights(record.weights)
    body = b"".join([*parts, encode_history(model)])
    return body + _CHECKSUM.pack(zlib.crc32(body))


def checksum_of(data: bytes) -> int:
    """The one with which a file ends."""
    return int.from_bytes(data[-_CHECKSUM.size :], "little")


def _encode_list(layout: Struct, numbers: Sequence[int]) -> bytes:
    return layout.pack(len(numbers), *numbers, *[0] * (layout.size // 4 - len(numbers)))


def _encode_weights(views: Iterable[Weights]) -> Iterable[bytes]:
    for weights in views:
        yield _COUNTS.pack(len(weights.matrices) | weights.flags << 4, len(weights.numbers))
        for matrix in weights.matrices:
            yield _MATRIX.pack(matrix.rows | matrix.bits << 12, matrix.width)
            yield matrix.data
        yield from map(_NUMBER.pack, weights.numbers)


def decode(data: bytes) -> Model:
    """The structure of a file. Whether its shapes suit its method is checked by the method."""
    if not data.startswith(MAGIC):
        raise CorruptModel("it is not an edge-cl model")
    body = memoryview(data)[: -_CHECKSUM.size]
    if len(body) < _ENVELOPE.size or data[len(body) :] != _CHECKSUM.pack(zlib.crc32(body)):
        raise CorruptModel("its checksum is wrong, so it was damaged or cut short")
    _, version = _ENVELOPE.unpack_from(body)
    if version > VERSION:
        raise NewerFormat(
            f"it has format {version} and this edge-cl reads up to {VERSION}: upgrade"
        )
    reader = _Format1Reader(body) if version == 1 else _Reader(body)
    try:
        model = reader.with_history(reader.model())
    except (StructError, ValueError, IndexError, BadArgument) as error:
        raise CorruptModel(f"its contents are not valid ({error})") from error
    if version < 1 or reader.offset != len(body):
        raise CorruptModel("its version or length is not valid")
    return replace(model, older_format_bytes=len(data) - file_bytes(model))


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.data, self.offset = data, _ENVELOPE.size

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
        ranks_and_bits, (revision, next_id, classes) = self.read(_PLAN), self.read(_PROGRESS)
        (in_use, views), calibration = self.views(dim), self.calibration()
        recent, retired = self.numbers(_RECENT), self.retired()
        return Model(
            method=METHOD_CODES[method],
            views=views,
            extractor_identity=identity.hex(),
            takes_images=takes_images,
            region=clean_region(region),
            budget_bytes=budget,
            max_classes=most,
            plan=Plan._make((*ranks_and_bits, in_use)),
            revision=revision,
            next_id=next_id,
            root=root,
            recent_lessons=tuple(zip(recent[::2], recent[1::2], strict=True)),
            retired_ids=retired,
            calibration=calibration,
            shared=self.shared(in_use, METHOD_CODES[method], classes),
            classes=tuple(self.record(in_use, METHOD_CODES[method]) for _ in range(classes)),
        )

    def retired(self) -> Ids:
        return Ids()  # They come with the history.

    def with_history(self, model: Model) -> Model:
        return read_history(model, self.take)

    def views(self, dim: int) -> tuple[int, tuple[int, ...]]:
        in_use, *slots = self.read(_VIEWS)
        widths = tuple(filter(None, slots))
        if sum(widths) != dim or not 1 <= in_use <= len(widths):
            raise ValueError("the views do not suit the features")
        return in_use, widths

    def calibration(self) -> Calibration:
        values: list[Any] = [*self.read(_CALIBRATION)]
        values[-SHARPNESS_STEPS:] = [tuple(values[-SHARPNESS_STEPS:])]
        return Calibration(*values)

    def shared(self, views: int, method: str, classes: int) -> tuple[Weights, ...]:
        return tuple(self.weights() for _ in range(views if classes else 0))

    def record(self, views: int, method: str) -> ClassRecord:
        class_id, images, last_lesson, size = self.read(_CLASS)
        label = clean_label(self.take(size).decode())
        distances = tuple(DistanceStats(*self.read(_DISTANCES)) for _ in range(views))
        weights = tuple(self.weights() for _ in range(views))
        unlisted, images = divmod(images, _UNLISTED)
        lessons = Lineage((), images) if unlisted else None
        return ClassRecord(class_id, label, images, last_lesson, distances, weights, lessons)

    def weights(self) -> Weights:
        both, numbers = self.read(_COUNTS)
        flags, matrices = divmod(both, 1 << 4)
        return Weights(
            tuple(self.matrix() for _ in range(matrices)),
            tuple(self.read(_NUMBER)[0] for _ in range(numbers)),
            flags,
        )

    def matrix(self) -> Quantized:
        both, width = self.read(_MATRIX)
        bits, rows = divmod(both, 1 << 12)
        return Quantized(rows, width, bits, self.take(packed_bytes(rows, width, bits)))


class _Format1Reader(_Reader):
    """Release 0.1.0's files, which have one view. They never grow by becoming format 2."""

    LOSSES, RETIRED = Struct(f"<{SHARPNESS_STEPS}f"), Struct("<B16I")
    CLASS, COUNTS, MATRIX = Struct("<IIIeeB"), Struct("<BBB"), Struct("<HHB")
    DEFAULT_THRESHOLD = 1.555  # deviations, at the default `accept_rate`

    def retired(self) -> Ids:
        """The highest ids of forgotten classes. Once the list is full, all below it count too."""
        ids = self.numbers(self.RETIRED)
        return Ids.of(ids) | Ids((range(min(ids) if len(ids) == 16 else 0),))

    def with_history(self, model: Model) -> Model:
        return shortened(model, RESERVED_BYTES, 0)

    def views(self, dim: int) -> tuple[int, tuple[int, ...]]:
        return 1, (dim,)

    def calibration(self) -> Calibration:
        losses = (max(min(loss, MAX_LOSS), -1.0) for loss in self.read(self.LOSSES))
        return Calibration(sharpness_losses=tuple(losses))

    def shared(self, views: int, method: str, classes: int) -> tuple[Weights, ...]:
        weights = self.weights()
        if method == "residual" and len(weights.matrices) == 3:
            # It has settled. A moving covariance starts beside it, with no class in it.
            empty = Quantized(0, weights.matrices[0].width, MIN_BITS, b"")
            variance, degrees, _ = weights.numbers
            weights = Weights((empty, empty, *weights.matrices), (0, 0, 0, variance, degrees, 0))
        return (weights,) if classes else ()

    def record(self, views: int, method: str) -> ClassRecord:
        class_id, images, last_lesson, log_mean, relative, size = self.read(self.CLASS)
        label, weights = clean_label(self.take(size).decode()), self.weights()
        # The same limit, now in the logarithm of the distance.
        deviation = math.log1p(self.DEFAULT_THRESHOLD * relative) / self.DEFAULT_THRESHOLD
        if method == "residual":
            # The flag for "pooled" is gone, and a packed class is marked as rounded.
            form = weights.flags & ~4
            weights = Weights(weights.matrices, (*weights.numbers, 0), form | 8 * (form == 2))
        distances = DistanceStats(log_mean, deviation)
        return ClassRecord(class_id, label, images, last_lesson, (distances,), (weights,))

    def weights(self) -> Weights:
        matrices, numbers, flags = self.read(self.COUNTS)
        return Weights(
            tuple(self.matrix() for _ in range(matrices)),
            tuple(self.read(_NUMBER)[0] for _ in range(numbers)),
            flags,
        )

    def matrix(self) -> Quantized:
        rows, width, bits = self.read(self.MATRIX)
        return Quantized(rows, width, bits, self.take(packed_bytes(rows, width, bits)))
