"""Moving a whole model over the link."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import CorruptModel, NewerFormat, StorageError
from ..methods import SIZINGS
from ..model.file_format import decode
from ..storage.durable import writing
from ..storage.store import parse, read_bytes, refuse_to_overwrite
from .errors import Incomplete
from .link import Link, Progress
from .protocol import FILE, NONE, U32, Command, Reader
from .tickets import file_ticket

_ATTEMPTS = 3


def download(link: Link, path: Path, progress: Progress | None) -> None:
    refuse_to_overwrite(path)
    partial = path.with_name(f"{path.name}.part")
    try:
        file = partial.open("a+b")
    except OSError as error:
        raise StorageError(f"cannot write {str(partial)!r}: {error.strerror}") from error
    with file:
        data = _fetch_verified(link, file, progress)
    with writing(path) as folder:
        refuse_to_overwrite(path)
        folder.write(path, data)
        partial.unlink()


def upload(link: Link, path: Path, progress: Progress | None) -> None:
    data = read_bytes(path)
    parse(data, path, SIZINGS)  # Refuse a damaged file now, not after minutes on the line.
    new = file_ticket(data)
    old = link.call(Command.DOWNLOAD, U32.pack(NONE)).take(FILE)
    request = FILE.pack(*old) + FILE.pack(*new)

    def attempt() -> None:
        link.put(Command.UPLOAD, data, new[1], progress)
        # If the server restarts now, ask again first: it may have installed the file already.
        link.call(Command.INSTALL, request)

    if old != new:
        link.persist(attempt, Incomplete)


def _fetch_verified(link: Link, file: BinaryIO, progress: Progress | None) -> bytes:
    for _ in range(_ATTEMPTS):
        announced = link.persist(lambda: _fetch_rest(link, file, progress))
        file.seek(0)
        data = file.read()
        with suppress(CorruptModel):
            with suppress(NewerFormat):  # whole, and worth keeping for a later release
                decode(data)
            if file_ticket(data) == announced:
                return data
        file.truncate(0)  # Its start came from an earlier revision.
    raise CorruptModel(f"the model changed or was damaged during each of {_ATTEMPTS} downloads")


def _fetch_rest(link: Link, file: BinaryIO, progress: Progress | None) -> tuple[int, int]:
    link.ask(Command.DOWNLOAD, U32.pack(NONE))  # Have the server take its latest revision.
    pieces = link.pieces(Command.DOWNLOAD, U32.pack(file.seek(0, os.SEEK_END)))
    first = Reader(next(pieces))
    size, checksum = first.take(FILE)
    file.write(first.rest())
    for piece in pieces:
        file.write(piece)
        file.flush()
        if progress:
            progress(file.tell(), size)
    return size, checksum
