"""The protocol's numbers and layouts. The C header's numbers are generated from these."""

from enum import IntEnum, IntFlag
from struct import Struct
from typing import Any

from .. import errors as core
from . import errors as link

VERSION = 1
DEFAULT_BAUD = 115_200
MIN_FRAME_BYTES = 128  # holds the fixed fields and the first label of any reply
MAX_FRAME_BYTES = 16_384
MIN_BUFFER_BYTES = 40  # holds a reply with all that a client needs of a greeting
REPLY_BIT = 0x80  # so that neither side mistakes its own echo for the other's frame
NONE = 0xFFFF_FFFF  # in place of a class id or a step count
BUSY_INTERVAL_S = 0.1


class Command(IntEnum):
    HELLO = 1
    MORE = 2
    IMAGE = 3
    BEGIN = 4
    ADD = 5
    ADVICE = 6
    COMMIT = 7
    ABORT = 8
    PREDICT = 9
    LIST = 10
    FIND = 11
    FORGET = 12
    RENAME = 13
    REPORT = 14
    DOWNLOAD = 15
    UPLOAD = 16
    INSTALL = 17
    UNDO = 18


class Status(IntEnum):
    OK = 0
    BUSY = 1
    NO_ANSWER = 2
    NO_SESSION = 3
    WRONG_VERSION = 4
    BAD_FRAME = 5
    INCOMPLETE = 6
    LESSON_LOST = 7
    BAD_ARGUMENT = 8
    BAD_IMAGE = 9
    BAD_EXTRACTOR = 10
    EXTRACTOR_MISMATCH = 11
    BUDGET_EXCEEDED = 12
    CORRUPT_MODEL = 13
    NEWER_FORMAT = 14
    STORAGE_ERROR = 15
    READ_ONLY = 16
    NO_CLASSES = 17
    UNKNOWN_LABEL = 18
    CONFLICT = 19
    UNSUPPORTED = 20
    FAILED = 21


class Format(IntEnum):
    CAMERA = 0  # no bytes: the server takes the picture
    JPEG = 1  # or any other kind of file that a `Learner` reads
    RGB888 = 2
    RGB565_LE = 3
    RGB565_BE = 4
    GREY = 5
    FLOAT32 = 6


class Existing(IntEnum):
    """A lesson's `if_exists`."""

    ADD = 0
    REPLACE = 1
    ERROR = 2


class Feature(IntFlag):
    READ_ONLY = 1
    CAMERA = 2
    IMAGES = 4  # the model takes images, not feature vectors


ERRORS: dict[Status, type[core.EdgeCLError]] = {
    Status.NO_SESSION: link.NoSession,
    Status.WRONG_VERSION: link.WrongVersion,
    Status.BAD_FRAME: link.BadFrame,
    Status.INCOMPLETE: link.Incomplete,
    Status.LESSON_LOST: link.LessonLost,
    Status.BAD_ARGUMENT: core.BadArgument,
    Status.BAD_IMAGE: core.BadImage,
    Status.BAD_EXTRACTOR: core.BadExtractor,
    Status.EXTRACTOR_MISMATCH: core.ExtractorMismatch,
    Status.BUDGET_EXCEEDED: core.BudgetExceeded,
    Status.CORRUPT_MODEL: core.CorruptModel,
    Status.NEWER_FORMAT: core.NewerFormat,
    Status.STORAGE_ERROR: core.StorageError,
    Status.READ_ONLY: core.ReadOnly,
    Status.NO_CLASSES: core.NoClasses,
    Status.UNKNOWN_LABEL: core.UnknownLabel,
    Status.CONFLICT: core.Conflict,
    Status.UNSUPPORTED: core.Unsupported,
}

REQUEST = Struct("<BIH")  # command, session, sequence number
REPLY = Struct("<BII")  # status, checksum of the request, size of the whole answer

GREETING = Struct("<BH")  # version, largest frame; the client's buffer may follow as U16
MORE = Struct("<IH")  # offset, count
CHUNK = Struct("<III")  # size of the whole, its name, offset
BEGIN = Struct("<IIB")  # class id, steps, `Existing`
PICTURE = Struct("<BHHI")  # `Format`, width, height, size
FILE = Struct("<II")  # a model file's size and checksum
U16 = Struct("<H")
U32 = Struct("<I")


def status_of(error: Exception) -> Status:
    return next((code for code, kind in ERRORS.items() if isinstance(error, kind)), Status.FAILED)


def error_of(status: int, message: str) -> core.EdgeCLError:
    kinds = (kind for code, kind in ERRORS.items() if code == status)
    return next(kinds, core.EdgeCLError)(message)


def pack_text(*texts: str) -> bytes:
    return b"".join(text.encode(errors="backslashreplace") + b"\0" for text in texts)


def printable(text: str) -> str:
    """What the other side wrote must not be able to drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Reader:
    """Takes fields off the front of a payload."""

    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0

    def __bool__(self) -> bool:
        return self._offset < len(self._data)

    def take(self, layout: Struct) -> tuple[Any, ...]:
        if self._offset + layout.size > len(self._data):
            raise link.BadFrame("a frame is too short for its fields")
        self._offset += layout.size
        return layout.unpack_from(self._data, self._offset - layout.size)

    def number(self, layout: Struct) -> int:
        return int(self.take(layout)[0])

    def text(self) -> str:
        end = self._data.find(0, self._offset)
        if end < 0:
            raise link.BadFrame("a text in a frame lacks its closing zero")
        raw, self._offset = self._data[self._offset : end], end + 1
        try:
            return raw.decode()
        except UnicodeDecodeError:
            raise core.BadArgument(f"{raw[:80]!r} is not UTF-8 text") from None

    def rest(self) -> bytes:
        rest, self._offset = self._data[self._offset :], len(self._data)
        return rest
