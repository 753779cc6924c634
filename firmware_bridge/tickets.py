"""How a restarted server tells whether a change was made, from the model file alone.

The server hands out a ticket before each change, and the client shows it when it asks for
the change. Clients never look inside one.
"""

import zlib
from struct import Struct
from typing import NamedTuple

from ..model.file_format import checksum_of
from ..model.state import ClassRecord, Model

LESSON_TICKET = Struct("<IIIIH?")
CLASS_TICKET = Struct("<II")


class LessonTicket(NamedTuple):
    class_id: int  # of the class that the lesson names, or NONE
    next_id: int  # a class that the lesson creates gets this id or a higher one
    digest: int
    images: int
    serial: int  # tells apart lessons that are otherwise alike
    replaces: bool

    def pack(self) -> bytes:
        return LESSON_TICKET.pack(*self)

    def learned_by(self, model: Model) -> ClassRecord | None:
        """The class that holds this lesson, if it was saved."""
        return next((record for record in model.classes if self._is_in(record, model)), None)

    def _is_in(self, record: ClassRecord, model: Model) -> bool:
        if not self.images or (record.id != self.class_id and record.id < self.next_id):
            return False
        if self.replaces:  # The same images may once have been added beside others.
            return (record.last_lesson, record.images) == (self.digest, self.images)
        return model.has_lesson(record.id, self.digest)


class ClassTicket(NamedTuple):
    """Ids are never reused, so this cannot come to mean a later class of the same label."""

    class_id: int
    label_checksum: int

    @classmethod
    def of(cls, record: ClassRecord) -> "ClassTicket":
        return cls(record.id, zlib.crc32(record.label.encode()))

    def pack(self) -> bytes:
        return CLASS_TICKET.pack(*self)


def file_ticket(data: bytes) -> tuple[int, int]:
    """A model file's size, and the checksum with which it ends."""
    return len(data), checksum_of(data)
