"""The committed model, in memory and on disk."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from ..errors import Closed, EdgeCLError, ExtractorMismatch, ReadOnly
from ..extractors import Extractor
from ..flows.threads import one_core
from ..methods.head import Head
from ..methods.validation import first_fault
from ..model.file_format import encode
from ..model.state import Model
from . import companion, model_file
from .durable import check_permission, real_path, remove_leftovers, writing
from .model_file import Stamp, stamp_of
from .volatile import refuse_volatile

T = TypeVar("T")
Change = Callable[[Head], tuple[Model, T]]


class _Saved(NamedTuple):
    head: Head
    stamp: Stamp | None = None  # of the file that `head` stands for


class Store:
    """`head` is always a whole, committed model, so readers wait for no writer."""

    def __init__(
        self,
        head: Head,
        path: Path | None,
        *,
        read_only: bool = False,
        allow_volatile: bool = False,
    ) -> None:
        self.path = path
        self._saved = _Saved(head)
        self._read_only, self._allow_volatile, self._closed = read_only, allow_volatile, False
        self._writer = threading.Lock()
        self._swap = threading.Lock()  # held only to assign `_saved`

    @classmethod
    def open(cls, path: Path, *, read_only: bool, allow_volatile: bool) -> Self:
        saved = _read(path)
        store = cls(saved.head, path, read_only=read_only, allow_volatile=allow_volatile)
        store._saved = saved
        if not read_only:
            remove_leftovers(real_path(path))
        return store

    @property
    def head(self) -> Head:
        return self._saved.head

    def commit(self, change: Change[T]) -> T:
        """Apply `change` to the latest model, which another process may have written."""
        with self._writer:
            self.check_writable()
            if self.path is None:
                head, result = _changed(self.head, change)
                self._saved = _Saved(head)
                return result
            real = real_path(self.path)
            with writing(real) as folder:
                before = self._latest(real)
                head, result = _changed(before, change)
                if head is before:
                    folder.sync()  # Whoever made this change before may not have lived to.
                    return result
                data = encode(head.model)
                saved = _Saved(head, stamp_of(data))
                try:
                    folder.write(real, data)
                    with self._swap:
                        self._saved = saved
                except BaseException:
                    with suppress(EdgeCLError):  # A failing disk may not let the write be undone.
                        self._latest(real)
                    raise
                return result

    def apply(self, change: Callable[[Head], Model]) -> None:
        self.commit(lambda head: (change(head), None))

    def save_copy(self, path: Path, extractor: Extractor | None) -> None:
        """The extractor goes first, so that no model is ever found without it."""
        real = real_path(path)
        self._check_lasting(real)
        with writing(real) as folder:
            model_file.refuse_to_overwrite(real)
            with companion.copied_beside(folder, real, extractor):
                folder.write(real, encode(self.head.model))

    def refresh(self) -> None:
        """Take up what other processes have saved. Cheap when they have saved nothing."""
        if self.path is not None:
            self._latest(self.path)

    def close(self) -> None:
        with self._writer:
            self._closed = True

    def check_open(self) -> None:
        if self._closed:
            raise Closed("this learner is closed; open the model again")

    def check_writable(self) -> None:
        self.check_open()
        if self._read_only:
            raise ReadOnly(f"{str(self.path)!r} was opened read-only")
        if self.path is not None:
            check_permission(self.path)
            self._check_lasting(real_path(self.path))

    def _check_lasting(self, real: Path) -> None:
        if not self._allow_volatile:
            refuse_volatile(real)

    def _latest(self, path: Path) -> Head:
        known = self._saved
        if model_file.read_stamp(path) == known.stamp:
            return known.head
        found = _read(path)
        if found.head.model.source != known.head.model.source:
            raise ExtractorMismatch(
                f"{str(path)!r} is now a model with another extractor, region or method; "
                "open it again"
            )
        with self._swap:
            if self._saved is known:  # Otherwise another thread may have a later one.
                self._saved = found
        return found.head


def _read(path: Path) -> _Saved:
    data = model_file.read_bytes(path)
    return _Saved(model_file.parse(data, path), stamp_of(data))


@one_core()
def _changed(head: Head, change: Change[T]) -> tuple[Head, T]:
    model, result = change(head)
    if model is head.model:
        return head, result
    model = replace(model, revision=model.revision + 1)
    # Saving what the reader refuses would lose every class.
    if fault := first_fault(model, type(head)):
        raise EdgeCLError(f"the change would put the model's {fault} out of range; it was not made")
    return head.successor(model), result
