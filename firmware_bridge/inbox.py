"""Bytes that arrive in chunks."""

import time

from .errors import BadFrame, Incomplete


class Inbox:
    """Holds the start of one whole, known by its size and a number that the sender chose."""

    def __init__(self) -> None:
        self.touched = 0.0
        self._whole: tuple[int, int] | None = None
        self._data = bytearray()

    def __bool__(self) -> bool:
        return self._whole is not None

    def put(self, size: int, name: int, offset: int, chunk: bytes) -> int:
        """Returns how many bytes are held. A chunk that would leave a gap is not kept."""
        if offset + len(chunk) > size:
            raise BadFrame(f"a chunk ends at byte {offset + len(chunk):,} of {size:,}")
        if self._whole != (size, name):
            self._whole, self._data = (size, name), bytearray()
        if offset <= len(self._data):
            self._data[offset : offset + len(chunk)] = chunk
        self.touched = time.monotonic()
        return len(self._data)

    def take(self, size: int, name: int) -> bytes:
        held = len(self._data) if self._whole == (size, name) else 0
        if held != size:
            raise Incomplete(f"the server holds {held:,} of the {size:,} bytes; send them again")
        data = bytes(self._data[:size])
        self.clear()
        return data

    def clear(self) -> None:
        self._whole, self._data = None, bytearray()
