"""Frames on a byte stream: COBS between zero bytes, checked by CRC-32."""

import zlib

from .protocol import MAX_FRAME_BYTES, REQUEST, U32

CHECKSUM_BYTES = U32.size
_RUN = 254  # the most bytes that one COBS code covers
_MAX_ENCODED_BYTES = MAX_FRAME_BYTES + MAX_FRAME_BYTES // _RUN + 1


def encode_frame(body: bytes) -> bytes:
    # The leading zero ends whatever noise came before.
    encoded = bytearray(1)
    for run in (body + U32.pack(zlib.crc32(body))).split(b"\0"):
        for start in range(0, len(run) + 1, _RUN):
            block = run[start : start + _RUN]
            encoded.append(len(block) + 1)
            encoded += block
    return bytes(encoded) + b"\0"


def largest_frame(line_bytes: int) -> int:
    """That is sure to take no more than `line_bytes` once it is encoded."""
    return line_bytes - 3 - line_bytes // _RUN


class FrameParser:
    """Finds the whole frames in any stream of bytes, in bounded memory."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, data: bytes) -> list[bytes]:
        """The bodies of the frames that `data` completes."""
        *ended, pending = (self._pending + data).split(b"\0")
        self._pending = pending[: _MAX_ENCODED_BYTES + 1]  # One byte over is enough to refuse it.
        return [body for encoded in ended if (body := _decode(encoded))]


def _decode(encoded: bytes) -> bytes | None:
    if len(encoded) > _MAX_ENCODED_BYTES:
        return None
    frame, position = bytearray(), 0
    while position < len(encoded):
        code = encoded[position]
        frame += encoded[position + 1 : position + code]
        position += code
        if code <= _RUN and position < len(encoded):
            frame.append(0)
    body, checksum = bytes(frame[:-CHECKSUM_BYTES]), frame[-CHECKSUM_BYTES:]
    whole = position == len(encoded) and checksum == U32.pack(zlib.crc32(body))
    # The lower bound matters: eight bytes of 0xFF, as a floating wire gives, pass the checksum.
    return body if whole and len(body) >= REQUEST.size and len(frame) <= MAX_FRAME_BYTES else None
