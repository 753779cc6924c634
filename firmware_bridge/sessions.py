"""The server's half of the link: each request runs once, however often it arrives."""

import logging
import secrets
import zlib

from ..errors import EdgeCLError
from .errors import BadFrame, WrongVersion
from .frames import CHECKSUM_BYTES, largest_frame
from .protocol import (
    GREETING,
    MAX_FRAME_BYTES,
    MIN_BUFFER_BYTES,
    MIN_FRAME_BYTES,
    MORE,
    REPLY,
    REPLY_BIT,
    REQUEST,
    U16,
    VERSION,
    Command,
    Reader,
    Status,
    status_of,
)
from .service import Service

log = logging.getLogger(__package__)

_OVERHEAD_BYTES = REPLY.size + CHECKSUM_BYTES
_MAX_MESSAGE_CHARACTERS = 2000


def is_request(frame: bytes) -> bool:
    return not frame[0] & REPLY_BIT


def reply_to(request: bytes, status: Status, size: int = 0, piece: bytes = b"") -> bytes:
    return REPLY.pack(REPLY_BIT | status, zlib.crc32(request), size) + piece


class Responder:
    """One session at a time: a greeting ends the one before."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._session: int | None = None
        self._sequence = 0
        self._room = MIN_FRAME_BYTES - _OVERHEAD_BYTES  # for the start of an answer
        self._most_room = MAX_FRAME_BYTES - _OVERHEAD_BYTES  # for any part of it
        self._last = b"", b""  # the latest request that ran, and its reply
        self._answer = b""  # in full, for MORE

    def respond(self, frame: bytes) -> bytes | None:
        if frame == self._last[0]:
            return self._last[1]
        request = Reader(frame)
        command, session, sequence = request.take(REQUEST)
        if command != Command.HELLO:
            if session != self._session:
                return reply_to(frame, Status.NO_SESSION)
            if not 0 < (sequence - self._sequence) % 2**16 < 2**15:
                return None  # A late copy: its sender has moved on.
        self._sequence = sequence
        reply = self._run(frame, command, request)
        # A greeting that failed began no session, so its repeat deserves another try.
        self._last = (frame if self._session else b""), reply
        return reply

    def _run(self, frame: bytes, command: int, request: Reader) -> bytes:
        try:
            if command == Command.MORE:
                offset, count = request.take(MORE)
                piece = self._answer[offset : offset + min(count, self._most_room)]
                return reply_to(frame, Status.OK, len(piece), piece)
            greeting = command == Command.HELLO
            self._answer = self._greet(request) if greeting else self._service.run(command, request)
            status = Status.OK
        except Exception as error:  # One request must not take the server down.
            message = str(error)
            if not isinstance(error, EdgeCLError):
                log.exception("command %d failed", command)
                message = f"the server failed: {error!r}"
            status = status_of(error)
            self._answer = message[:_MAX_MESSAGE_CHARACTERS].encode(errors="backslashreplace")
        return reply_to(frame, status, len(self._answer), self._answer[: self._room])

    def _greet(self, request: Reader) -> bytes:
        self._session, self._room = None, MIN_FRAME_BYTES - _OVERHEAD_BYTES
        version, frame_bytes = request.take(GREETING)
        buffer_bytes = request.number(U16) if request else 0
        if 0 < buffer_bytes < MIN_BUFFER_BYTES:
            raise BadFrame(f"a client must buffer {MIN_BUFFER_BYTES} bytes or more")
        largest = min(largest_frame(buffer_bytes or 2**16), MAX_FRAME_BYTES)
        self._most_room = largest - _OVERHEAD_BYTES
        self._room = min(self._room, self._most_room)
        if version != VERSION:
            raise WrongVersion(f"the server speaks protocol {VERSION}, and the client {version}")
        if frame_bytes < MIN_FRAME_BYTES:
            raise BadFrame(f"a client must take frames of {MIN_FRAME_BYTES} bytes or more")
        # Random, so that no request meant for an earlier run of the server can pass for new.
        session = 1 + secrets.randbelow(2**32 - 1)
        answer = self._service.greet(session)
        self._session, self._room = session, min(frame_bytes, largest) - _OVERHEAD_BYTES
        return answer
