"""Keeping NumPy's linear algebra on one core, and going on in a forked child."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from typing import Protocol
from weakref import WeakSet

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def one_core() -> Iterator[None]:
    """The matrices here are too small to gain from more, BLAS's threads spin after every call,
    and the last bits of a result can depend on their number.

    The limit is the whole process's, so the last thread to leave lifts it.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


class Threaded(Protocol):
    def after_fork(self) -> None:
        """Replace its locks and threads."""


_threaded: WeakSet[Threaded] = WeakSet()
renew_after_fork = _threaded.add


def _after_fork() -> None:
    """Only the forking thread lives on in a child, so a lock that another held is never freed."""
    global _lock
    _lock = threading.Lock()
    for each in list(_threaded):
        each.after_fork()
    if sys.version_info < (3, 12):  # Until then, a cached property has a lock for its whole class.
        modules = [m for name, m in list(sys.modules.items()) if name.startswith("edge_cl.")]
        kinds = {kind for m in modules for kind in vars(m).values() if isinstance(kind, type)}
        for member in (member for kind in kinds for member in vars(kind).values()):
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
