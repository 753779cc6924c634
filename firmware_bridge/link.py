"""The client's half of the link: asking until an answer comes."""

import secrets
import time
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..errors import BadArgument, Closed
from .answers import ServerInfo, read_info
from .errors import BadFrame, Incomplete, LinkError, NoSession
from .frames import CHECKSUM_BYTES
from .port import Port
from .protocol import (
    CHUNK,
    GREETING,
    MAX_FRAME_BYTES,
    MORE,
    REPLY,
    REPLY_BIT,
    REQUEST,
    U32,
    VERSION,
    Command,
    Reader,
    Status,
    error_of,
    printable,
)

T = TypeVar("T")
Progress = Callable[[int, int], object]  # bytes so far, bytes in all

MAX_RESTARTS = 8  # of the server, within one call
_FIRST_REPLY_BYTES = 256  # longer answers are fetched in chunks that suit the line
_MIN_CHUNK_BYTES = 64
_CHUNK_S = 0.25  # long against an adapter's latency, and little to lose to one bad bit
_OVERHEAD_BYTES = REQUEST.size + CHUNK.size + CHECKSUM_BYTES


class Link:
    def __init__(self, port: Port, timeout_s: float, retry_s: float, busy_timeout_s: float) -> None:
        self._port: Port | None = port
        self._timeout_s, self._retry_s, self._busy_timeout_s = timeout_s, retry_s, busy_timeout_s
        self._info: ServerInfo | None = None
        self._sequence = 0
        self._best_chunk = max(_MIN_CHUNK_BYTES, int(port.bytes_per_s * _CHUNK_S))
        self._chunk = self._best_chunk

    @property
    def info(self) -> ServerInfo:
        return self._info or self.greet()

    def greet(self) -> ServerInfo:
        self._info = None
        greeting = GREETING.pack(VERSION, _FIRST_REPLY_BYTES)
        # In place of a session, a number that no reply left on the line can match.
        status, _, answer = self._exchange(Command.HELLO, secrets.randbits(32), lambda: greeting)
        if status != Status.OK:
            raise error_of(status, _message(answer))
        self._info = info = read_info(Reader(answer))
        return info

    def persist(self, operation: Callable[[], T], *also: type[LinkError]) -> T:
        """Run `operation` from its start again if the server restarts under it."""
        for _ in range(MAX_RESTARTS):
            try:
                return operation()
            except LinkError as error:
                if not isinstance(error, (NoSession, *also)):
                    raise
        raise LinkError("the server keeps restarting, or a second client is on the line")

    def call(self, command: Command, payload: bytes = b"") -> Reader:
        return self.persist(lambda: self.ask(command, payload))

    def ask(self, command: Command, payload: bytes) -> Reader:
        return Reader(b"".join(self.pieces(command, payload)))

    def pieces(self, command: Command, payload: bytes) -> Iterator[bytes]:
        """An answer of any length, as it arrives."""
        if REQUEST.size + len(payload) + CHECKSUM_BYTES > self.info.max_frame_bytes:
            raise BadArgument(f"{len(payload):,} bytes of labels do not fit into one frame")
        return self._pieces(command, lambda: payload)

    def put(
        self, command: Command, data: bytes, name: int = 0, progress: Progress | None = None
    ) -> None:
        """Send `data` in chunks, passing over what the server already holds."""
        held = 0

        def chunk() -> bytes:
            return CHUNK.pack(len(data), name, held) + data[held : held + self._chunk_bytes()]

        while held < len(data):
            before, held = held, Reader(b"".join(self._pieces(command, chunk))).number(U32)
            if held <= before:
                raise Incomplete("the server has dropped the first chunks")
            if progress:
                progress(held, len(data))

    def close(self) -> None:
        port, self._port = self._port, None
        if port:
            port.close()

    def _chunk_bytes(self) -> int:
        return min(self._chunk, min(self.info.max_frame_bytes, MAX_FRAME_BYTES) - _OVERHEAD_BYTES)

    def _pieces(self, command: Command, payload: Callable[[], bytes]) -> Iterator[bytes]:
        status, size, first = self._exchange(command, self.info.session, payload)
        if status != Status.OK:
            raise error_of(status, _message(first + b"".join(self._remainder(len(first), size))))
        yield first
        yield from self._remainder(len(first), size)

    def _remainder(self, offset: int, size: int) -> Iterator[bytes]:
        def wanted() -> bytes:
            return MORE.pack(offset, self._chunk_bytes())

        while offset < size:
            status, _, piece = self._exchange(Command.MORE, self.info.session, wanted)
            if status != Status.OK or not piece:
                raise BadFrame("the server broke off a long answer")
            offset += len(piece)
            yield piece

    def _exchange(
        self, command: Command, session: int, payload: Callable[[], bytes]
    ) -> tuple[int, int, bytes]:
        """One request and its reply. A chunk's `payload` shrinks each time that it is lost."""
        if (port := self._port) is None:
            raise Closed("this client is closed; make a new one")
        started = heard = time.monotonic()
        sent = None
        while True:
            if (current := payload()) != sent:
                sent, self._sequence = current, (self._sequence + 1) % 2**16
            request = REQUEST.pack(command, session, self._sequence) + current
            expected = self._chunk_bytes() if command == Command.MORE else _FIRST_REPLY_BYTES
            line_s = 1.02 * (len(request) + expected) / port.bytes_per_s
            retry_at = time.monotonic() + line_s + self._retry_s
            port.send(request)
            while (left_s := retry_at - time.monotonic()) > 0:
                for status, checksum, size, piece in _replies(port.receive(left_s)):
                    if status == Status.BUSY:  # perhaps with the request of an earlier client
                        heard = time.monotonic()
                        retry_at = max(retry_at, heard + self._retry_s)
                    elif checksum == zlib.crc32(request):
                        if status == Status.NO_SESSION:
                            self._info = None
                            raise NoSession("the server has restarted")
                        self._chunk = min(self._chunk + self._chunk // 8, self._best_chunk)
                        return status, size, piece
                if heard - started > self._busy_timeout_s:
                    raise LinkError(f"the server is still busy after {self._busy_timeout_s:g} s")
            if time.monotonic() - heard > self._timeout_s + line_s:
                advice = port.fault or "is the server running, and at this baud rate?"
                raise LinkError(f"no answer on {port.url!r} in {self._timeout_s:g} s: {advice}")
            self._chunk = max(self._chunk // 2, _MIN_CHUNK_BYTES)


def _replies(frames: list[bytes]) -> Iterator[tuple[int, int, int, bytes]]:
    for frame in frames:
        if len(frame) >= REPLY.size and frame[0] & REPLY_BIT:
            code, checksum, size = REPLY.unpack_from(frame)
            yield code & ~REPLY_BIT, checksum, size, frame[REPLY.size :]


def _message(answer: bytes) -> str:
    return printable(answer.decode(errors="replace"))
