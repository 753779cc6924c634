"""Replacing a file so that a power cut leaves the old one or the new one."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import StorageError


class Folder:
    """A folder whose lock is held."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def write(self, path: Path, data: bytes) -> None:
        temporary = temporary_of(path)
        try:
            temporary.unlink(missing_ok=True)
            with temporary.open("xb") as file:
                _copy_access(path, file.fileno())
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        except BaseException:
            with suppress(OSError):
                temporary.unlink()
            raise
        self.sync()

    def sync(self) -> None:
        """Make the folder's names durable."""
        os.fsync(self._descriptor)


@contextmanager
def writing(path: Path, *, make_folder: bool = False) -> Iterator[Folder]:
    """Wait for other writers in the folder of `path`.

    The lock is on the folder itself: it leaves no file behind and dies with its process.
    """
    try:
        if make_folder:
            path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield Folder(descriptor)
        finally:
            os.close(descriptor)
    except StorageError:
        raise
    except OSError as error:
        failure = StorageError(f"cannot write {str(path)!r}: {error.strerror or error}")
        failure.errno = error.errno
        raise failure from error


def temporary_of(path: Path) -> Path:
    # One fixed name, so that what a crash leaves is removed by the next write.
    return path.with_name(f".{path.name}.tmp")


def _copy_access(path: Path, descriptor: int) -> None:
    with suppress(FileNotFoundError):
        old = path.stat()
        with suppress(PermissionError):  # Only root may give a file away.
            os.fchown(descriptor, old.st_uid, old.st_gid)
        with suppress(PermissionError):  # FAT has no modes.
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
