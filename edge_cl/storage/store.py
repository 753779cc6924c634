"""The committed model, in memory and on disk."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..errors import Closed, ExtractorMismatch, ReadOnly
from ..flows.threads import one_core
from ..methods.head import Head
from ..model.file_format import encode
from ..model.state import Model
from . import model_file
from .durable import writing

T = TypeVar("T")
Change = Callable[[Head], tuple[Model, T]]


class Store:
    """`head` is always a whole, committed model, so readers need no lock."""

    def __init__(self, head: Head, path: Path | None, read_only: bool = False) -> None:
        self.head, self.path = head, path
        self._read_only, self._closed = read_only, False
        self._lock = threading.Lock()
        self._on_disk: int | None = None  # hash of the bytes that `head` stands for

    def commit(self, change: Change[T]) -> T:
        """Apply `change` to the latest model, which another process may have written."""
        with self._lock:
            self.check_writable()
            if self.path is None:
                self.head, result = self._changed(change)
                return result
            real = self.path.resolve()
            with writing(real) as folder:
                self._catch_up(real)
                head, result = self._changed(change)
                if head is self.head:
                    folder.sync()  # Whoever made this change before may not have lived to.
                    return result
                data = encode(head.model)
                try:
                    folder.write(real, data)
                except BaseException:
                    self._catch_up(real)  # An interrupt may land just after the rename.
                    raise
                self.head, self._on_disk = head, hash(data)
                return result

    def apply(self, change: Callable[[Head], Model]) -> None:
        self.commit(lambda head: (change(head), None))

    def refresh(self) -> None:
        with self._lock:
            if self.path is not None:
                self._catch_up(self.path)

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def check_open(self) -> None:
        if self._closed:
            raise Closed("this learner is closed; open the model again")

    def check_writable(self) -> None:
        self.check_open()
        if self._read_only:
            raise ReadOnly(f"{str(self.path)!r} was opened read-only")

    @one_core()
    def _changed(self, change: Change[T]) -> tuple[Head, T]:
        model, result = change(self.head)
        if model is self.head.model:
            return self.head, result
        return self.head.successor(replace(model, revision=model.revision + 1)), result

    def _catch_up(self, path: Path) -> None:
        data = model_file.read_bytes(path)
        if hash(data) != self._on_disk:
            head = model_file.parse(data, path)
            if head.model.source != self.head.model.source:
                raise ExtractorMismatch(
                    f"{str(path)!r} is now a model with another extractor, region or method; "
                    "open it again"
                )
            self.head, self._on_disk = head, hash(data)
