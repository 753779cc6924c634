"""Writes that last: a power cut leaves the old file or the new one, and a reboot loses neither."""

import errno
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import StorageError, VolatileStorage
from .locking import FolderLock

_TEMPORARY = ".{}.edge-cl-tmp"
_READ_ONLY_REMEDY = (
    ". Use a writable partition; a systemd unit with ProtectSystem also needs ReadWritePaths={}"
)
_BUSY_WAITS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) if sys.platform == "win32" else ()


class Folder:
    """A folder whose lock is held."""

    def __init__(self, lock: FolderLock) -> None:
        self.sync = lock.sync

    def write(self, path: Path, data: bytes) -> None:
        """On return the data is on the disk. On an error the file is as it was."""
        old = _contents(path)
        try:
            self._put(path, data)
        except BaseException:
            # Ctrl-C or a failed sync may come after the rename.
            with suppress(OSError):
                _temporary(path).unlink(missing_ok=True)
                if old is None:
                    self.remove(path)
                elif _contents(path) != old:
                    self._put(path, old)
            raise

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self.sync()

    def _put(self, path: Path, data: bytes) -> None:
        with _temporary(path).open("xb") as file:
            _copy_access(path, _temporary(path))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace(_temporary(path), path)
        self.sync()


@contextmanager
def writing(path: Path, *, make_folder: bool = False, wait: bool = True) -> Iterator[Folder]:
    """Wait for other writers in the folder of `path`, and clear away what crashed ones left."""
    try:
        if make_folder:
            path.parent.mkdir(parents=True, exist_ok=True)
        with closing(FolderLock(path.parent)) as lock:
            lock.acquire(wait)
            for leftover in path.parent.glob(_TEMPORARY.format("*")):
                with suppress(PermissionError):  # another user's, in a shared folder
                    leftover.unlink()
            yield Folder(lock)
    except StorageError:
        raise
    except OSError as error:
        raise _cannot_write(path, error.errno or errno.EIO) from error


def write_new(path: Path, data: bytes) -> None:
    """Another file there may be the only copy of something, so it is never replaced."""
    with writing(real_path(path)) as folder:
        if path.exists() and path.read_bytes() != data:
            raise StorageError(f"{str(path)!r} already exists with other contents")
        folder.write(real_path(path), data)


def remove_leftovers(path: Path) -> None:
    """Unless a writer is at work, or the folder is read-only."""
    with suppress(StorageError), writing(path, wait=False):
        pass


def check_permission(path: Path) -> None:
    """A rename would replace even a write-protected file."""
    try:
        path.stat()
        read_only = sys.platform != "win32" and os.statvfs(path).f_flag & os.ST_RDONLY
    except OSError:
        return  # Reading the file will name the cause.
    if read_only or not os.access(path, os.W_OK, effective_ids=sys.platform != "win32"):
        raise _cannot_write(path, errno.EROFS if read_only else errno.EACCES)


def real_path(path: str | os.PathLike[str]) -> Path:
    """With links followed. `Path.resolve` would raise a RuntimeError at a loop of them."""
    return Path(os.path.realpath(path))


def _cannot_write(path: Path, code: int) -> StorageError:
    remedy = _READ_ONLY_REMEDY.format(path.parent) if code == errno.EROFS else ""
    error = StorageError(f"cannot write {str(path)!r}: {os.strerror(code)}{remedy}")
    error.errno = code
    return error


def _temporary(path: Path) -> Path:
    return path.with_name(_TEMPORARY.format(path.name))


def _replace(new: Path, old: Path) -> None:
    """Windows refuses while a reader or a virus scanner has either file open."""
    for wait_s in _BUSY_WAITS_S:
        with suppress(PermissionError):
            new.replace(old)
            return
        time.sleep(wait_s)
    new.replace(old)


def _contents(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _copy_access(old: Path, new: Path) -> None:
    """As far as allowed: only root may give a file away, and FAT has no owners or modes."""
    with suppress(FileNotFoundError):
        status = old.stat()
        for user, group in ((-1, status.st_gid), (status.st_uid, -1)):
            if sys.platform != "win32":
                with suppress(OSError):
                    os.chown(new, user, group)
        with suppress(PermissionError):
            shutil.copystat(old, new)  # the mode and access control lists


MOUNT_TABLE = Path("/proc/self/mounts")


class Mount(NamedTuple):
    device: str
    point: Path
    kind: str
    options: str

    @property
    def in_ram(self) -> bool:
        return self.kind in ("tmpfs", "ramfs", "rootfs") or self.device.startswith("/dev/zram")


def refuse_volatile(path: Path) -> None:
    """`path` has its links resolved."""
    mounts = _mounts()
    if (mount := _mount_of(path, mounts)) and _loses_writes(mount, mounts):
        raise VolatileStorage(
            f"{str(path)!r} is under {str(mount.point)!r}, which keeps writes in RAM (as the "
            "Raspberry Pi's overlay mode does), so they would be lost at reboot. Keep the model "
            "on a partition of its own, and boot with overlayroot=tmpfs:recurse=0 so that the "
            "overlay leaves it out; or accept the loss with allow_volatile=True (--allow-volatile)"
        )


def _loses_writes(mount: Mount, mounts: list[Mount]) -> bool:
    assert sys.platform != "win32"  # which has no mount table
    if mount.kind != "overlay":
        return mount.in_ram and mount.point == Path("/")
    if not (option := re.search(r"(?:^|,)upperdir=([^,]+)", mount.options)):
        return False  # It takes no writes at all.
    upper = _mount_of(Path(_unescaped(option[1])), mounts)
    if upper and upper.in_ram:
        return True
    # Boot scripts and containers hide the upper layer's mount, but the overlay reports its
    # sizes, and only a tmpfs has exactly one inode for each block.
    sizes = os.statvfs(mount.point)
    return sizes.f_files == sizes.f_blocks > 0


def _mount_of(path: Path, mounts: list[Mount]) -> Mount | None:
    """The deepest one; of those at one point, the last, which covers the others."""
    above = (mount for mount in reversed(mounts) if path.is_relative_to(mount.point))
    return max(above, key=lambda mount: len(mount.point.parts), default=None)


def _mounts() -> list[Mount]:
    try:
        lines = os.fsdecode(MOUNT_TABLE.read_bytes()).rstrip("\n").split("\n")
    except OSError:  # not Linux
        return []
    return [
        Mount(device, Path(_unescaped(point)), kind, options)
        for device, point, kind, options, *_ in (line.split(" ") for line in lines)
    ]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)
