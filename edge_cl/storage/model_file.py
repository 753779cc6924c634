"""The one file that holds a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import CorruptModel, ModelExists, ModelNotFound, NewerFormat, StorageError
from ..methods import METHODS, head_of
from ..methods.head import Head
from ..methods.validation import validate
from ..model.file_format import HEADER_BYTES, MAGIC, decode
from ..model.state import MAX_BUDGET_BYTES

# A file's size, its header with the revision, and the checksum at its end. Times and inode
# numbers would not do: both can repeat from one save to the next.
Stamp = tuple[int, bytes, bytes]
_TAIL_BYTES = 4


def stamp_of(data: bytes) -> Stamp:
    return len(data), data[:HEADER_BYTES], data[-_TAIL_BYTES:]


def read_stamp(path: Path) -> Stamp:
    """At the same cost for a file of any size."""
    with _opened(path) as (file, size):
        start = file.read(HEADER_BYTES)
        file.seek(max(size - _TAIL_BYTES, 0))
        return size, start, file.read(_TAIL_BYTES)


def read_bytes(path: Path) -> bytes:
    with _opened(path) as (file, size):
        # A wrong path may name something huge; its first bytes are enough to refuse it.
        if (start := file.read(len(MAGIC))) != MAGIC or size > MAX_BUDGET_BYTES:
            return start
        file.seek(0)
        return file.read(size)


def parse(data: bytes, path: Path) -> Head:
    try:
        model = decode(data)
        validate(model, METHODS[model.method])
    except (CorruptModel, NewerFormat) as error:
        raise type(error)(f"cannot open {str(path)!r}: {error}") from error
    return head_of(model)


def load(path: Path) -> Head:
    return parse(read_bytes(path), path)


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise ModelExists(f"{str(path)!r} already exists; open it, or choose another path")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    try:
        # Without O_NONBLOCK, a path that names a pipe would hang.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            if not file.seekable():
                raise StorageError(None, "it is a pipe or a device, not a file")
            yield file, os.fstat(file.fileno()).st_size
    except FileNotFoundError as error:
        raise ModelNotFound(f"there is no model at {str(path)!r}") from error
    except OSError as error:
        raise StorageError(f"cannot read {str(path)!r}: {error.strerror}") from error
