"""What each command does to the model."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from ..editing import was_rewound
from ..errors import (
    BadArgument,
    BadImage,
    BudgetExceeded,
    Conflict,
    CorruptModel,
    ReadOnly,
    UnknownLabel,
    Unsupported,
)
from ..inputs.images import ImageLike
from ..learner import Learner
from ..lesson import IfExists, Lesson, LessonResult
from ..model.file_format import decode, encode
from ..model.state import clean_label
from . import answers
from .camera import Capture
from .errors import LessonLost
from .inbox import Inbox
from .protocol import (
    BEGIN,
    CHUNK,
    FILE,
    NONE,
    PICTURE,
    U16,
    U32,
    Command,
    Existing,
    Feature,
    Format,
    Reader,
    pack_text,
)
from .tickets import CLASS_TICKET, LESSON_TICKET, ClassTicket, LessonTicket, file_ticket
from .wire_image import WireImage, check_size, unpack

log = logging.getLogger(__package__)

_CHANGES = {
    Command.BEGIN,
    Command.COMMIT,
    Command.FORGET,
    Command.RENAME,
    Command.UPLOAD,
    Command.INSTALL,
    Command.UNDO,
}
_IF_EXISTS: dict[int, IfExists] = {Existing[name.upper()]: name for name in get_args(IfExists)}
_SAVED_EARLIER = "this lesson was saved before it was asked for again; its warnings are gone"
_UNDONE_EARLIER = "the last change before the server restarted"


@dataclass(frozen=True)
class Settings:
    capture: Capture | None
    read_only: bool
    lesson_timeout_s: float
    max_image_bytes: int
    max_budget_bytes: int


@dataclass
class _OpenLesson:
    lesson: Lesson
    ticket: LessonTicket
    touched: float


class Service:
    def __init__(self, learner: Learner, settings: Settings) -> None:
        self._learner, self._settings = learner, settings
        self._image, self._upload = Inbox(), Inbox()
        self._open: _OpenLesson | None = None
        self._lessons_begun = 0
        self._download = b""
        self._handlers: dict[int, Callable[[Reader], bytes | None]] = {
            Command.IMAGE: self._put_image,
            Command.BEGIN: self._begin,
            Command.ADD: self._add,
            Command.ADVICE: self._advice,
            Command.COMMIT: self._commit,
            Command.ABORT: self._abort,
            Command.PREDICT: self._predict,
            Command.LIST: self._list,
            Command.FIND: self._find,
            Command.FORGET: self._forget,
            Command.RENAME: self._rename,
            Command.REPORT: self._report,
            Command.DOWNLOAD: self._get_model,
            Command.UPLOAD: self._put_model,
            Command.INSTALL: self._install,
            Command.UNDO: self._undo,
        }

    def greet(self, session: int) -> bytes:
        """Start afresh. Only an upload outlives its session, so that it can be resumed."""
        self._open, self._download = None, b""
        self._image.clear()
        model, settings = self._learner.snapshot(), self._settings
        features = Feature(
            Feature.READ_ONLY * settings.read_only
            | Feature.CAMERA * (settings.capture is not None)
            | Feature.IMAGES * model.takes_images
        )
        return answers.pack_info(model, session, features, settings.max_image_bytes)

    def run(self, command: int, request: Reader) -> bytes:
        if command not in self._handlers:
            raise Unsupported(f"this server has no command {command}")
        if self._settings.read_only and command in _CHANGES:
            raise ReadOnly("the server is read-only")
        self.expire()
        return self._handlers[command](request) or b""

    def expire(self) -> None:
        long_ago = time.monotonic() - self._settings.lesson_timeout_s
        if self._image.touched < long_ago:
            self._image.clear()
        # On a slow line, the image that is still arriving may be the lesson's next.
        if self._open and self._open.touched < long_ago and not self._image:
            log.info("dropped an abandoned lesson of %d images", self._open.ticket.images)
            self._open = None

    def _put_image(self, request: Reader) -> bytes:
        size, _, offset = request.take(CHUNK)
        check_size(size, self._settings.max_image_bytes)
        if offset == 0:
            self._image.clear()
        return U32.pack(self._image.put(size, 0, offset, request.rest()))

    def _take_image(self, request: Reader) -> ImageLike:
        code, width, height, size = request.take(PICTURE)
        if code not in list(Format):
            raise BadArgument(f"there is no image format {code}")
        if code != Format.CAMERA:
            return unpack(WireImage(Format(code), self._image.take(size, 0), width, height))
        if self._settings.capture is None:
            raise Unsupported("the server has no camera; start it with one, or send the image")
        try:
            return self._settings.capture()
        except Exception as error:
            raise BadImage(f"the camera failed: {error}") from error

    def _begin(self, request: Reader) -> bytes:
        class_id, steps, existing = request.take(BEGIN)
        label = clean_label(request.text()) if request else None
        if existing not in _IF_EXISTS:
            raise BadArgument(f"if_exists is 0, 1 or 2, not {existing}")
        model = self._learner.snapshot()
        lesson = self._learner.lesson(
            label,
            class_id=None if class_id == NONE else class_id,
            if_exists=_IF_EXISTS[existing],
            steps=None if steps == NONE else steps,
        )
        if label and (record := model.find(label)):
            class_id = record.id
        self._lessons_begun = serial = (self._lessons_begun + 1) % 2**16
        ticket = LessonTicket(
            class_id, min(model.free_id, NONE), 0, 0, serial, existing == Existing.REPLACE
        )
        self._open = _OpenLesson(lesson, ticket, time.monotonic())
        return ticket.pack()

    def _lesson_for(self, ticket: tuple[object, ...]) -> _OpenLesson:
        if not self._open or self._open.ticket != ticket:
            raise LessonLost("the lesson expired or was interrupted, and nothing of it was saved")
        self._open.touched = time.monotonic()
        return self._open

    def _add(self, request: Reader) -> bytes:
        current = self._lesson_for(request.take(LESSON_TICKET))
        lesson = current.lesson
        lesson.add(self._take_image(request))
        current.ticket = current.ticket._replace(digest=lesson.digest, images=lesson.images)
        return current.ticket.pack()

    def _advice(self, request: Reader) -> bytes:
        return pack_text(*self._lesson_for(request.take(LESSON_TICKET)).lesson.warnings)

    def _commit(self, request: Reader) -> bytes:
        ticket = LessonTicket(*request.take(LESSON_TICKET))
        is_open = self._open and self._open.ticket == ticket
        if not is_open and (record := ticket.learned_by(self._learner.snapshot())):
            result = LessonResult(record.label, record.id, ticket.images, [_SAVED_EARLIER])
        else:
            result = self._lesson_for(ticket).lesson.commit()
            self._open = None
            log.info("learned %r from %d images", result.label, result.images)
        return answers.pack_lesson(result)

    def _abort(self, request: Reader) -> None:
        ticket = LessonTicket(*request.take(LESSON_TICKET))
        if self._open and self._open.ticket.serial == ticket.serial:
            self._open = None

    def _predict(self, request: Reader) -> bytes:
        image, top = self._take_image(request), request.number(U16)
        among = request.text().split("\n") if request else None
        self._learner.snapshot()  # Another process may have taught the model.
        return answers.pack_prediction(self._learner.predict(image, among), top)

    def _list(self, request: Reader) -> bytes:
        return answers.pack_classes(self._learner.snapshot(), request.number(U16))

    def _find(self, request: Reader) -> bytes:
        return ClassTicket.of(self._learner.snapshot().get(clean_label(request.text()))).pack()

    def _forget(self, request: Reader) -> None:
        ticket = ClassTicket(*request.take(CLASS_TICKET))
        if record := self._learner.snapshot().with_id(ticket.class_id):
            if ClassTicket.of(record) != ticket:
                raise UnknownLabel(f"the class has meanwhile been renamed to {record.label!r}")
            self._learner.forget(record.label)
            log.info("forgot %r", record.label)

    def _rename(self, request: Reader) -> None:
        ticket, new = ClassTicket(*request.take(CLASS_TICKET)), clean_label(request.text())
        record = self._learner.snapshot().with_id(ticket.class_id)
        if record and record.label == new:
            return
        if not record or ClassTicket.of(record) != ticket:
            raise UnknownLabel("the class has meanwhile been forgotten or renamed")
        self._learner.rename(record.label, new)
        log.info("renamed %r to %r", record.label, new)

    def _report(self, _: Reader) -> bytes:
        self._learner.snapshot()
        return answers.pack_report(self._learner.memory_report())

    def _get_model(self, request: Reader) -> bytes:
        offset = request.number(U32)
        # Later parts come from the same revision as the first, whatever is learned meanwhile.
        if offset in (0, NONE) or not self._download:
            self._download = encode(self._learner.snapshot())
        return FILE.pack(*file_ticket(self._download)) + self._download[offset:]

    def _put_model(self, request: Reader) -> bytes:
        size, checksum, offset = request.take(CHUNK)
        self._check_budget("size", size)
        return U32.pack(self._upload.put(size, checksum, offset, request.rest()))

    def _install(self, request: Reader) -> None:
        old, new = request.take(FILE), request.take(FILE)
        present = file_ticket(encode(model := self._learner.snapshot()))
        if present == new or was_rewound(model, old[1], new[1]):
            self._upload.clear()
            return
        if present != old:
            raise Conflict("the model changed during the upload; upload again to overwrite that")
        data = self._upload.take(*new)
        if file_ticket(data) != new:
            raise CorruptModel("the upload does not end with the checksum that was announced")
        try:
            self._check_budget("budget", decode(data).budget_bytes)
        except CorruptModel as error:
            raise CorruptModel(f"cannot use the upload: {error}") from error
        self._learner.restore(data)
        self._open = None  # Its ticket speaks of the old model's ids.
        log.info("installed a model of %d classes", len(self._learner.labels))

    def _undo(self, request: Reader) -> bytes:
        old, model = request.take(FILE), self._learner.snapshot()
        if was_rewound(model, old[1]):
            return pack_text(_UNDONE_EARLIER)
        if file_ticket(encode(model)) != old:
            raise Conflict("someone else has changed the model since; nothing was undone")
        undone = self._learner.undo()
        log.info("took back: %s", undone)
        return pack_text(undone)

    def _check_budget(self, name: str, size_bytes: int) -> None:
        if size_bytes > (limit := self._settings.max_budget_bytes):
            raise BudgetExceeded(
                f"the model's {name} is {size_bytes:,} bytes and the server allows {limit:,}; "
                "resize the model, or start the server with a larger --max-budget"
            )
