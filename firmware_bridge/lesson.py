"""Teaching one class over the link."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import TracebackType
from typing import IO, Any, Self

from ..errors import Closed
from ..lesson import LessonResult, Progress, Request
from . import answers
from .errors import LessonLost, LinkError
from .link import MAX_RESTARTS, Link
from .protocol import BEGIN, NONE, Command, Existing, Format, pack_text
from .sender import Sender
from .tickets import LESSON_TICKET, LessonTicket
from .wire_image import WireImage

_SPOOL_RAM_BYTES = 2**24


class RemoteLesson:
    """Made by `Client.lesson`, and used as a `Lesson` is.

    If it expires or the server restarts, the next call raises `LessonLost`. After a `LinkError`
    from `commit`, call it again: it says whether the lesson was saved, and never saves it twice.
    """

    def __init__(self, link: Link, sender: Sender, request: Request) -> None:
        self._link, self._sender = link, sender
        self.result: LessonResult | None = None
        settings = BEGIN.pack(
            NONE if request.class_id is None else request.class_id,
            NONE if request.steps is None else request.steps,
            Existing[request.if_exists.upper()],
        )
        label = b"" if request.label is None else pack_text(request.label)
        answer = link.call(Command.BEGIN, settings + label)
        self._ticket: LessonTicket | None = LessonTicket(*answer.take(LESSON_TICKET))

    @property
    def images(self) -> int:
        """How many have been added."""
        return self._open().images

    @property
    def warnings(self) -> list[str]:
        """What is poor about the lesson so far."""
        if self.result:
            return self.result.warnings
        return answers.read_warnings(self._link.call(Command.ADVICE, self._open().pack()))

    def add(self, image: Any) -> None:
        """Add one image, or `CAMERA`. If it is refused, the lesson goes on without it."""
        answer = self._sender.send(Command.ADD, image, before=self._open().pack())
        self._ticket = LessonTicket(*answer.take(LESSON_TICKET))

    def commit(self) -> LessonResult:
        self.result = answers.read_lesson(self._link.call(Command.COMMIT, self._open().pack()))
        self._ticket = None
        return self.result

    def abort(self) -> None:
        """Drop the lesson. Does nothing once it has ended."""
        ticket, self._ticket = self._ticket, None
        if ticket:
            with suppress(LinkError, Closed):  # A lesson that is not reached expires.
                self._link.call(Command.ABORT, ticket.pack())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if kind is None and self._ticket:
                self.commit()
        except BaseException as failure:
            error = failure
            raise
        finally:
            # Do not wait on a line that is dead, or for a user who has pressed Ctrl-C.
            if isinstance(error, Exception) and not isinstance(error, LinkError | LessonLost):
                self.abort()

    def _open(self) -> LessonTicket:
        if self._ticket is None:
            raise Closed("this lesson has been committed or aborted; start another")
        return self._ticket


def teach(
    begin: Callable[[], RemoteLesson],
    sender: Sender,
    images: Iterable[Any],
    progress: Progress | None,
) -> LessonResult:
    """A whole lesson, sent again from its start if the server loses it."""
    with tempfile.SpooledTemporaryFile(_SPOOL_RAM_BYTES) as file:
        spool, fresh = _Spool(file), iter(images)
        for _ in range(MAX_RESTARTS):
            try:
                with begin() as lesson:
                    for kept in spool:
                        lesson.add(kept)
                    for image in fresh:
                        with sender.naming(image):
                            lesson.add(spool.keep(sender.pack(image)))
                        if progress:
                            progress(lesson.images)
                    return lesson.commit()
            except LessonLost:
                if not spool.repeatable:
                    raise
    raise LessonLost(f"the server lost the lesson {MAX_RESTARTS} times; nothing of it was saved")


class _Spool:
    """The images sent so far, since the caller's iterable can be read only once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._entries: list[tuple[WireImage, int]] = []  # without the data, and its size

    @property
    def repeatable(self) -> bool:
        """The server's camera may be looking at something else by now."""
        return all(image.format != Format.CAMERA for image, _ in self._entries)

    def keep(self, image: WireImage) -> WireImage:
        self._entries.append((replace(image, data=b""), self._file.write(image.data)))
        return image

    def __iter__(self) -> Iterator[WireImage]:
        self._file.seek(0)
        for image, size in self._entries:
            yield replace(image, data=self._file.read(size))
