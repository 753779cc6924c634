"""An identity written at the end of its ONNX file, with a checksum of all that comes before.

Checking it is quicker than reading the graph, and needs no protobuf library. It is an
ordinary metadata entry: a tool that edits the file breaks the seal, and the graph is read again.
"""

import hashlib
from pathlib import Path

from ..errors import BadExtractor

KEY = "edge-cl seal"
_START = b"\x72\x50\x0a\x0c" + KEY.encode() + b"\x12\x40"  # field 14: this key, 64 characters
_IDENTITY = slice(-64, -32)


def sealed(data: bytes) -> bytes:
    from .identity import onnx_identity

    data += _START + onnx_identity(data).hex().encode()
    return data + _checksum(data)


def file_identity(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadExtractor(f"cannot read the extractor {str(path)!r}: {error.strerror}") from error
    checked = memoryview(data)[: _IDENTITY.stop]
    if data.endswith(_START, 0, _IDENTITY.start) and data.endswith(_checksum(checked)):
        return bytes.fromhex(data[_IDENTITY].decode())

    from .identity import onnx_identity

    try:
        return onnx_identity(data)
    except BadExtractor as error:
        raise BadExtractor(f"cannot use {str(path)!r}: {error}") from error


def _checksum(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).hexdigest()[:32].encode()
