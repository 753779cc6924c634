"""Reports written to files."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import BadArgument, EdgeCLError, StorageError, requires_extra
from ..storage.durable import real_path, writing


def check_outputs(html: Path | None, others: Iterable[tuple[Path | None, str]] = ()) -> None:
    """Refuse before the long work what would be refused after it. See `write_report`."""
    outputs = list(others)
    if html is not None:
        with requires_extra("report", EdgeCLError):
            from ..evaluation import page
        outputs.append((html, page.START))
    taken = set()
    for path, start in outputs:
        if path is None:
            continue
        if (real := real_path(path)) in taken:
            raise BadArgument(f"{str(path)!r} is given for two outputs")
        taken.add(real)
        if not (real.parent.is_dir() and os.access(real.parent, os.W_OK)):
            raise StorageError(f"cannot write {str(path)!r}: its folder is missing or read-only")
        _check_replaceable(path, start)


def write_report(path: Path, start: str, text: str) -> None:
    """Only an earlier report of the same kind is replaced. All of those begin with `start`."""
    with writing(real_path(path)) as folder:
        _check_replaceable(path, start)
        # A file name in the report may hold bytes that are not text.
        folder.write(real_path(path), text.encode(errors="backslashreplace"))


def _check_replaceable(path: Path, start: str) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) in (b"", start.encode()):
                return
    if path.exists():
        raise StorageError(f"{str(path)!r} exists and is no earlier report of this kind")
