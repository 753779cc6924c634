"""A serial port that carries frames, never blocks for long, and reopens itself."""

import io
import logging
import os
import select
import sys
import time
from contextlib import suppress
from numbers import Real

import serial

from ..errors import BadArgument
from ..inputs.numbers import whole_number
from .errors import LinkError
from .frames import FrameParser, encode_frame
from .protocol import MAX_FRAME_BYTES

log = logging.getLogger(__package__)

_BITS_PER_BYTE = 10  # with the start and stop bits
_REOPEN_INTERVAL_S = 0.2
_POLL_S = 0.01  # for ports that have no descriptor to wait on

if sys.platform == "win32":
    _FAULTS = (OSError,)
else:
    import termios

    _FAULTS = (OSError, termios.error)


def seconds(value: object, name: str) -> float:
    if not isinstance(value, Real) or not float(value) > 0:
        raise BadArgument(f"{name} is a number of seconds above 0, not {value!r}")
    return float(value)


class Port:
    """While the device is gone, frames are lost as they would be on a cut wire."""

    def __init__(
        self, url: str | os.PathLike[str], baud: int, *, dtr: bool = False, wait: bool = False
    ) -> None:
        self.url = os.fspath(url)
        self.bytes_per_s = whole_number(baud, "baud", 300, 100_000_000) / _BITS_PER_BYTE
        self.fault: str | None = None  # why the port is not open
        self._baud, self._dtr = baud, dtr
        self._parser = FrameParser()
        self._next_try = 0.0
        self._line: serial.Serial | None = None
        try:
            self._line = self._open()
        except _FAULTS as error:
            if not wait:
                raise LinkError(f"cannot open the port {self.url!r}: {_cause(error)}") from error
            self._lose(error)

    def send(self, body: bytes) -> None:
        if line := self._current():
            try:
                line.write(encode_frame(body))
            except _FAULTS as error:
                self._lose(error)

    def receive(self, timeout_s: float) -> list[bytes]:
        """Frames that have arrived. Returns at the first bytes, so perhaps with none."""
        if not (line := self._current()):
            time.sleep(min(timeout_s, _REOPEN_INTERVAL_S))
            return []
        try:
            if line.timeout:
                return self._parser.feed(line.read(line.in_waiting or 1))
            select.select([line], [], [], timeout_s)
            return self._parser.feed(line.read(MAX_FRAME_BYTES))
        except _FAULTS as error:
            self._lose(error)
            return []

    def close(self) -> None:
        line, self._line = self._line, None
        if line:
            with suppress(*_FAULTS):
                line.close()

    def _open(self) -> serial.Serial:
        try:
            line = serial.serial_for_url(self.url, self._baud, do_not_open=True, exclusive=True)
            # Many boards wire DTR and RTS to their reset pin. Unix raises both on opening, and
            # pyserial would drop DTR first: RTS alone is what resets an ESP32.
            raised = os.name == "posix" and isinstance(line, serial.Serial)
            line.dtr, line.rts = self._dtr or raised, False
            if type(line).fileno is io.RawIOBase.fileno:
                line.timeout = _POLL_S
            else:
                line.timeout, line.write_timeout = 0, 1 + 2 * MAX_FRAME_BYTES / self.bytes_per_s
            line.open()
            with suppress(OSError):  # Not every port has the signal.
                line.dtr = self._dtr
        except ValueError as error:
            raise BadArgument(f"cannot use the port {self.url!r}: {error}") from error
        return line

    def _current(self) -> serial.Serial | None:
        if self._line is None and time.monotonic() >= self._next_try:
            try:
                self._line, self.fault = self._open(), None
                log.info("%s is open", self.url)
            except _FAULTS as error:
                self._lose(error)
        return self._line

    def _lose(self, error: Exception) -> None:
        if self.fault is None:
            log.warning("waiting for %s: %s", self.url, _cause(error))
        self.close()
        self.fault = _cause(error)
        self._next_try = time.monotonic() + _REOPEN_INTERVAL_S


def _cause(error: Exception) -> str:
    # pyserial wraps the system's error in a longer one.
    cause = error.__context__
    if isinstance(cause, BlockingIOError):
        return "another program is using it"
    return getattr(cause, "strerror", None) or str(error)
