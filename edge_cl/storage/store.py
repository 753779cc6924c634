"""The committed model, in memory and in its one file."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, TypeVar

from ..errors import (
    Closed,
    Conflict,
    CorruptModel,
    EdgeCLError,
    ExtractorMismatch,
    ModelExists,
    ModelNotFound,
    NewerFormat,
    ReadOnly,
    StorageError,
)
from ..extractors import Extractor
from ..model.file_format import HEADER_BYTES, MAGIC, decode, encode
from ..model.limits import Sizing, first_fault, fitted
from ..model.state import MAX_BUDGET_BYTES, Model
from ..threads import one_core, renew_after_fork
from . import companion
from .durable import check_permission, real_path, refuse_volatile, remove_leftovers, writing

# A file's size, its header with the revision, and the checksum at its end. Times and inode
# numbers would not do: both can repeat from one save to the next.
Stamp = tuple[int, bytes, bytes]
_TAIL_BYTES = 4
_NO_WAITING = getattr(os, "O_NONBLOCK", 0)  # Without it, a path that names a pipe would hang.
FOLLOW_S = 0.25  # how often a reader looks at the file

log = logging.getLogger("edge_cl")

T = TypeVar("T")
Sizings = Mapping[str, Sizing]  # by method: how to compact and check its models
Change = Callable[[Model], tuple[Model, T]]


class _Saved(NamedTuple):
    model: Model
    stamp: Stamp | None = None  # of the file that `model` stands for


class Step(NamedTuple):
    """A change that was saved."""

    what: str  # the name of the call
    before: Model
    after: Model


class Store:
    """`model` is always a whole, committed model, so readers wait for no writer."""

    def __init__(
        self,
        model: Model,
        path: Path | None,
        sizings: Sizings,
        *,
        read_only: bool = False,
        allow_volatile: bool = False,
    ) -> None:
        self.path, self._sizings = path, sizings
        self._saved = _Saved(model)
        self._read_only, self._allow_volatile, self._closed = read_only, allow_volatile, False
        self.listener: Callable[[Step], None] | None = None  # hears of each change, in order
        self._last: Step | None = None
        self._next_look_s, self._trouble = 0.0, ""
        self.after_fork()
        renew_after_fork(self)

    def after_fork(self) -> None:
        self._writer = threading.Lock()
        self._swap = threading.Lock()  # held only to assign `_saved`

    @classmethod
    def open(cls, path: Path, sizings: Sizings, *, read_only: bool, allow_volatile: bool) -> Self:
        saved = _read(path, sizings)
        store = cls(saved.model, path, sizings, read_only=read_only, allow_volatile=allow_volatile)
        store._saved = saved
        if not read_only:
            remove_leftovers(real_path(path))
        return store

    @property
    def model(self) -> Model:
        return self._saved.model

    def followed(self) -> Model:
        """`model`, with what other processes saved up to a moment ago. For use at every frame."""
        if (now_s := time.monotonic()) >= self._next_look_s and not self._closed:
            self._next_look_s = now_s + FOLLOW_S
            try:
                self.refresh()
                self._trouble = ""
            except EdgeCLError as error:  # Someone may be copying a file over it right now.
                if str(error) != self._trouble:
                    log.warning("%s; still answering from revision %d", error, self.model.revision)
                self._trouble = str(error)
        return self.model

    def commit(self, change: Change[T], what: str = "change") -> T:
        """Apply `change` to the latest model, which another process may have written."""
        with self._writer:
            self.check_writable()
            before, after, result = self._saved_change(change)
            if after is not before:
                # A copy of the shared weights, which lets go of what was decoded from them.
                self._last = Step(
                    what, replace(before, shared=tuple(map(replace, before.shared))), after
                )
                if self.listener:
                    self.listener(self._last)
            return result

    def apply(self, change: Callable[[Model], Model], what: str = "change") -> None:
        self.commit(lambda model: (change(model), None), what)

    def undo(self, rewind: Callable[[Model, Model], Model]) -> Step:
        """Commit `rewind(model, the model before the last change)`. Returns that change."""

        def change(model: Model) -> tuple[Model, Step]:
            if self._last is None:
                raise Conflict("there is nothing to undo: no change was made since opening")
            if model != self._last.after:
                raise Conflict("someone else has changed the model since; nothing was undone")
            if self._last.what == "undo":
                raise Conflict("there is nothing to undo: the last change is already taken back")
            return rewind(model, self._last.before), self._last

        return self.commit(change, "undo")

    def save_copy(self, path: Path, extractor: Extractor | None) -> None:
        """The extractor goes first, so that no model is ever found without it."""
        real = real_path(path)
        self._check_lasting(real)
        with writing(real) as folder:
            refuse_to_overwrite(real)
            with suppress(ModelNotFound, CorruptModel):  # Then memory has the only model left.
                self.refresh()
            with companion.copied_beside(folder, real, extractor):
                folder.write(real, encode(self.model))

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

    def _saved_change(self, change: Change[T]) -> tuple[Model, Model, T]:
        if self.path is None:
            before = self.model
            model, result = self.tried(before, change)
            self._saved = _Saved(model)
            return before, model, result
        real = real_path(self.path)
        with writing(real) as folder:
            before = self._latest(real)
            model, result = self.tried(before, change)
            if model is before:
                folder.sync()  # Whoever made this change before may not have lived to.
                return before, model, result
            data = encode(model)
            saved = _Saved(model, stamp_of(data))
            try:
                folder.write(real, data)
                with self._swap:
                    self._saved = saved
            except BaseException:
                with suppress(EdgeCLError):  # A failing disk may not let the write be undone.
                    self._latest(real)
                raise
            return before, model, result

    @one_core()
    def tried(self, before: Model, change: Change[T]) -> tuple[Model, T]:
        """The next revision as it would be saved: inside its budget, and checked."""
        model, result = change(before)
        if model is before:
            return model, result
        sizing = self._sizings[model.method]
        if (model := fitted(model, sizing)) == before:
            return before, result
        model = replace(model, revision=model.revision + 1, older_format_bytes=0)
        # Saving what the reader refuses would lose every class.
        if fault := first_fault(model, sizing):
            raise EdgeCLError(
                f"the change would put the model's {fault} out of range; it was not made"
            )
        return model, result

    def _latest(self, path: Path) -> Model:
        known = self._saved
        if read_stamp(path) == known.stamp:
            return known.model
        found = _read(path, self._sizings)
        if found.model.source != known.model.source:
            raise ExtractorMismatch(
                f"{str(path)!r} is now a model with another extractor, region or method; "
                "open it again"
            )
        found = found._replace(model=_sharing_weights(found.model, known.model))
        with self._swap:
            if self._saved is known:  # Otherwise another thread may have a later one.
                self._saved = found
        return found.model


def _sharing_weights(new: Model, old: Model) -> Model:
    """What was decoded from the weights that did not change need not be decoded again."""
    known = {weights: weights for weights in (old.shared, *(r.weights for r in old.classes))}
    classes = tuple(replace(r, weights=known.get(r.weights, r.weights)) for r in new.classes)
    return replace(new, shared=known.get(new.shared, new.shared), classes=classes)


def load(path: Path, sizings: Sizings) -> Model:
    return _read(path, sizings).model


def _read(path: Path, sizings: Sizings) -> _Saved:
    data = read_bytes(path)
    return _Saved(parse(data, path, sizings), stamp_of(data))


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


def parse(data: bytes, path: Path, sizings: Sizings) -> Model:
    try:
        model = decode(data)
        if fault := first_fault(model, sizings[model.method]):
            raise CorruptModel(f"its checksum is right, but not its {fault}")
    except (CorruptModel, NewerFormat) as error:
        raise type(error)(f"cannot open {str(path)!r}: {error}") from error
    return model


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise ModelExists(f"{str(path)!r} already exists; open it, or choose another path")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    try:
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | _NO_WAITING)) as file:
            if not file.seekable():
                raise StorageError(None, "it is a pipe or a device, not a file")
            yield file, os.fstat(file.fileno()).st_size
    except FileNotFoundError as error:
        raise ModelNotFound(f"there is no model at {str(path)!r}") from error
    except OSError as error:
        raise StorageError(f"cannot read {str(path)!r}: {error.strerror}") from error
