"""One writer at a time in a folder. The lock dies with its process."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    from filelock import FileLock

    class FolderLock:
        """Windows can neither lock nor sync a folder, so this locks a file inside it."""

        def __init__(self, folder: Path) -> None:
            folder.stat()  # FileLock would create a missing one.
            self._lock = FileLock(folder / ".edge-cl-lock")

        def acquire(self, wait: bool) -> None:
            self._lock.acquire(blocking=wait)

        def sync(self) -> None:
            pass

        def close(self) -> None:
            self._lock.release()

else:
    import fcntl

    from ..threads import renew_after_fork

    class FolderLock:
        """On the folder itself, so that it needs no file."""

        def __init__(self, folder: Path) -> None:
            self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            renew_after_fork(self)

        def acquire(self, wait: bool) -> None:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))

        def sync(self) -> None:
            """Make the folder's names durable."""
            try:
                os.fsync(self._descriptor)
            except OSError as error:
                if error.errno != errno.EINVAL:  # Network and VM shares have no such operation.
                    raise

        def after_fork(self) -> None:
            """A child must not keep the lock of a parent that is killed."""
            if self._descriptor >= 0:
                null = os.open(os.devnull, os.O_RDONLY)
                os.dup2(null, self._descriptor, inheritable=False)
                os.close(null)

        def close(self) -> None:
            descriptor, self._descriptor = self._descriptor, -1
            # Closing is not enough: a process that is being started holds the descriptor too.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
