"""A model's history as bytes, and shortening it to fit. docs/file-format.md lays the bytes out."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from ..quantization import Quantized, packed_bytes
from .history import SHIFT_BITS, Ids, Lineage, Taught
from .state import MAX_ID, ClassRecord, Model

RESERVED_BYTES = 65  # Every file has these. A longer history borrows bytes that classes leave.
MAX_LESSONS = 1024  # of one class
MAX_MARKS = 1024
_UNLABELED, _SHIFTED = 1, 2

Take = Callable[[int], bytes]


def encode_history(model: Model) -> bytes:
    runs = [edge for run in model.retired_ids.runs for edge in (run.start, run.stop)]
    listed = [(at, r) for at, r in enumerate(model.classes) if _is_listed(r)]
    first, ids = (model.id_range.start, len(model.id_range)) if model.id_range else (0, 0)
    parts = [
        _numbers(first, ids, len(runs) // 2, *(high - low for low, high in pairwise([0, *runs]))),
        _numbers(len(model.forgotten), len(listed)),
        *(mark.to_bytes(4, "little") for mark in model.forgotten),
        *(_numbers(at) + _encode_lineage(record.lineage) for at, record in listed),
    ]
    return b"".join(parts).ljust(RESERVED_BYTES, b"\0")


def is_unlisted(record: ClassRecord) -> bool:
    """All its lessons lie behind the horizon. That takes no bytes here, like a single lesson."""
    return record.lessons == Lineage((), record.images)


def _is_listed(record: ClassRecord) -> bool:
    return record.lessons is not None and not is_unlisted(record)


def _encode_lineage(lineage: Lineage) -> bytes:
    parts = [_numbers(lineage.horizon, len(lineage.lessons))]
    for each in lineage.lessons:
        flags = _UNLABELED * (not each.labelled) | _SHIFTED * bool(each.shift)
        parts += [each.digest.to_bytes(4, "little"), _numbers(4 * each.size + flags, each.clock)]
        parts.append(each.shift.data if each.shift else b"")
    return b"".join(parts)


def _numbers(*numbers: int) -> bytes:
    """Seven bits to a byte, lowest first; the top bit says that another byte follows."""
    data = bytearray()
    for number in numbers:
        while number > 0x7F:
            data.append(number & 0x7F | 0x80)
            number >>= 7
        data.append(number)
    return bytes(data)


def read_history(model: Model, take: Take) -> Model:
    """`take(size)` gives the next bytes. Raises ValueError or IndexError if they are not valid."""
    used = 0

    def taken(size: int) -> bytes:
        nonlocal used
        used += size
        return take(size)

    def number() -> int:
        value = 0
        for shift in range(0, 35, 7):
            (byte,) = taken(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number is too long")

    def word() -> int:
        return int.from_bytes(taken(4), "little")

    def lesson() -> Taught:
        digest, (size, flags), clock, shift = word(), divmod(number(), 4), number(), None
        if flags & _SHIFTED:
            shape = 1, sum(model.widths), SHIFT_BITS
            shift = Quantized(*shape, taken(packed_bytes(*shape)))
        return Taught(digest, size, clock, not flags & _UNLABELED, shift)

    first = number()
    id_range, runs, edge = range(first, first + number()), [], 0
    for _ in range(number()):
        runs.append(range(start := edge + number(), edge := start + number()))
    if max(edge, id_range.stop) > MAX_ID + 1:
        raise ValueError("an id is too high")
    marks, listed, classes = number(), number(), list(model.classes)
    forgotten = tuple(word() for _ in range(marks))
    for _ in range(listed):
        at, horizon = number(), number()
        lineage = Lineage(tuple(lesson() for _ in range(number())), horizon)
        classes[at] = replace(classes[at], lessons=lineage)
    take(max(RESERVED_BYTES - used, 0))
    return replace(
        model,
        classes=tuple(classes),
        id_range=id_range or None,
        retired_ids=Ids() | Ids(tuple(runs)),
        forgotten=forgotten,
    )


def shortened(model: Model, room_bytes: int, shift_bytes: int) -> Model:
    """With a history that fits `room_bytes`, and whose shifts fit `shift_bytes`."""
    model = replace(model, forgotten=model.forgotten[-MAX_MARKS:])
    for record in model.classes:
        if old := sorted(each.clock for each in record.lineage.lessons)[:-MAX_LESSONS]:
            model = model.with_class(replace(record, lessons=record.lineage.after(old[-1])))
    bare = _with_shifts(model, 0)
    if (left_bytes := room_bytes - len(encode_history(bare))) >= 0:
        each_bytes = packed_bytes(1, sum(model.widths), SHIFT_BITS)
        return _with_shifts(model, min(shift_bytes, left_bytes) // each_bytes)
    while (excess := len(encode_history(bare)) - max(room_bytes, RESERVED_BYTES)) > 0:
        bare = _less(bare, excess)
    return bare


def _with_shifts(model: Model, count: int) -> Model:
    """Keep each class's last one, then each class's last but one, and so on."""
    found = sorted(
        (len(record.lineage.lessons) - at, record.id, at)
        for record in model.classes
        for at, lesson in enumerate(record.lineage.lessons)
        if lesson.shift and lesson.shift.width == sum(model.widths)  # A resize may drop a view.
    )
    kept = {(class_id, at) for _, class_id, at in found[:count]}

    def stripped(record: ClassRecord) -> ClassRecord:
        if record.lessons is None:
            return record
        lessons = tuple(
            each._replace(shift=None) if each.shift and (record.id, at) not in kept else each
            for at, each in enumerate(record.lessons.lessons)
        )
        return replace(record, lessons=record.lessons._replace(lessons=lessons))

    return replace(model, classes=tuple(map(stripped, model.classes)))


def _less(model: Model, excess_bytes: int) -> Model:
    """Marks go first, then the oldest lessons of the longest lineages, then gaps between runs."""
    if model.forgotten:
        return replace(model, forgotten=model.forgotten[-(-excess_bytes // 4) :])
    if listed := list(filter(_is_listed, model.classes)):
        record = max(listed, key=lambda record: len(record.lineage.lessons))
        clocks = sorted(each.clock for each in record.lineage.lessons)
        # In steps of a quarter at most, so that a resize is quick and still fair to all classes.
        horizon = clocks[min(excess_bytes // 16, len(clocks) // 4)] if clocks else record.images
        return model.with_class(replace(record, lessons=record.lineage.after(horizon)))
    return replace(model, retired_ids=model.retired_ids.coarser())
