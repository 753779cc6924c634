"""Stopping at every file operation, and working out what a power cut there could leave."""

import io
import itertools
import os
import stat
import sys
from contextlib import contextmanager

_MODULES = {"posix", "io", "_io", "fcntl"}
_ONLY_LOOK = {
    *("fspath", "getcwd", "getpid", "stat", "lstat", "fstat", "statvfs", "access", "readlink"),
    *("scandir", "listdir", "listxattr", "fileno", "seek", "seekable", "__enter__"),
}


def _is_file_operation(function):
    name = function.__name__
    on_files = function.__module__ in _MODULES or isinstance(function.__self__, io.IOBase)
    return on_files and name not in _ONLY_LOOK and not name.startswith("_path")


@contextmanager
def at_file_operations(visit):
    """Call visit(name, finished) around each one, whatever code makes it.

    What `visit` raises comes out of the operation, and ends the visits.
    """

    def hook(frame, event, function):
        if event in ("c_call", "c_return") and _is_file_operation(function):
            visit(function.__name__, event == "c_return")

    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(None)


class Disk:
    """A disk that promises only what POSIX does, which is less than ext4 gives.

    A file's bytes are safe once it is synced, and a name once its folder is. Until then any part
    of the bytes may be there, and each name may have any of the meanings it has had.
    """

    def __init__(self, root):
        self._root = root
        self._open = {}  # by inode; holding a file keeps its number from being used again
        self._meanings = {path: {inode} for path, inode in self._names().items()}
        self._synced = {inode: self._read(inode) for inode in self._open}

    def close(self):
        for descriptor in self._open.values():
            os.close(descriptor)

    def synced(self, descriptor):
        names, status = self._names(), os.fstat(descriptor)
        if not stat.S_ISDIR(status.st_mode):
            self._synced[status.st_ino] = self._read(status.st_ino)
            return
        for path in {*names, *self._meanings}:
            if path.parent.stat().st_ino == status.st_ino:
                self._meanings[path] = {names.get(path)}

    def after_a_cut(self):
        """Every state that a cut right now could leave, each as pairs of a path and its bytes."""
        names = self._names()
        for path in {*names, *self._meanings}:
            self._meanings.setdefault(path, {None}).add(names.get(path))
        choices = [
            {(path, data) for inode in inodes for data in self._remains(inode)}
            for path, inodes in self._meanings.items()
        ]
        return {
            frozenset(pair for pair in state if pair[1] is not None)
            for state in itertools.product(*choices)
        }

    def _remains(self, inode):
        if inode is None:
            return {None}
        old, new = self._synced.get(inode, b""), self._read(inode)
        if old == new:
            return {new}
        remains = {old, new, b"", bytes(len(new))}
        for cut in (1, len(new) // 2, len(new) - 1):
            remains |= {new[:cut], new[:cut] + old[cut:], new[:cut].ljust(len(new), b"\0")}
            remains.add(bytes(max(cut, 0)) + new[cut:])  # later blocks may land first
        return remains

    def _names(self):
        names = {path: path.stat().st_ino for path in self._root.rglob("*") if path.is_file()}
        for path, inode in names.items():
            if inode not in self._open:
                self._open[inode] = os.open(path, os.O_RDONLY)
        return names

    def _read(self, inode):
        return os.pread(self._open[inode], 2**20, 0)
