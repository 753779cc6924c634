"""The record's folder. Trouble in it is reported, and never stops a change to the model."""

import json
import logging
import os
import re
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path

from ..editing import describe
from ..errors import BadArgument, StorageError
from ..inputs.folders import LABEL_FILE, is_clutter, label_of, subfolders
from ..inputs.sizes import parse_size
from ..storage.durable import real_path, writing
from ..storage.store import Step

LOG = "changes.jsonl"
LOG_SHARE = 16  # The log has this part of the limit to itself.
MIN_LIMIT_BYTES = 16_384
_OURS = re.compile(r"r\d{8,}-\d{5,}\.\w+")  # revision, number. No other file is ever removed.
_NOT_PORTABLE = re.compile(r'[<>:"/\\|?*]|^[. ]|[. ]$')

log = logging.getLogger("edge_cl")


class Batch:
    """The images of an open lesson, in a hidden folder that is locked while it is in use."""

    def __init__(self, label: str | None, replaces: bool) -> None:
        self.label, self.replaces = label, replaces
        self.files: dict[int, Path] = {}  # by the image's number in the lesson
        self.size_bytes = self.displaced = 0
        self.trouble = ""
        self.folder: Path | None = None
        self.held = ExitStack()

    def drop(self, numbers: Iterable[int]) -> None:
        for number in self.files.keys() & numbers:
            with suppress(OSError):
                self.files.pop(number).unlink()


class Record:
    def __init__(self, folder: str | os.PathLike[str], limit: int | str) -> None:
        self.folder, self._limit_bytes = real_path(folder), parse_size(limit)
        if self._limit_bytes < MIN_LIMIT_BYTES:
            raise BadArgument(f"keep_limit is at least {MIN_LIMIT_BYTES} bytes, not {limit!r}")
        self._aside = self.folder / ".replaced"  # what an undo would bring back
        self._moves: list[tuple[Path | None, Path, str]] = []  # of the last change, with old labels
        self._committing = threading.local()
        self._kept: dict[Path, list[tuple[Path, int]]] = {}  # by class: files and sizes, in order
        self._used_bytes = 0
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(
                f"cannot keep images in {str(folder)!r}: {error.strerror}"
            ) from error

    def stage(
        self, batch: Batch, number: int, data: bytes, suffix: str, spare_bytes: int, evict: bool
    ) -> None:
        """`spare_bytes` stay free on the disk, which the model may need for its next save."""
        if batch.folder is None:
            self._survey()
            batch.folder = Path(tempfile.mkdtemp(prefix=".lesson-", dir=self.folder))
            batch.held.callback(shutil.rmtree, batch.folder, ignore_errors=True)
            batch.held.enter_context(writing(batch.folder / "images"))
        room_bytes = self._limit_bytes - self._limit_bytes // LOG_SHARE
        while self._used_bytes + len(data) > room_bytes:
            if not (evict and len(data) <= room_bytes and self._evict_for(batch)):
                raise StorageError(f"the limit of {self._limit_bytes:,} bytes is reached")
        if shutil.disk_usage(self.folder).free < len(data) + spare_bytes:
            raise StorageError("the disk is nearly full")
        file = batch.folder / f"{number:05}{suffix}"
        try:
            file.write_bytes(data)
        except OSError:
            file.unlink(missing_ok=True)
            raise
        batch.files[number] = file
        batch.size_bytes += len(data)
        self._used_bytes += len(data)

    @contextmanager
    def committing(self, batch: Batch) -> Iterator[None]:
        """A change that this thread makes meanwhile is the batch's lesson."""
        self._committing.batch = batch
        try:
            yield
        finally:
            self._committing.batch = None

    def note(self, step: Step) -> None:
        """Follow a change that has been saved."""
        batch: Batch | None = getattr(self._committing, "batch", None)
        for work in (partial(self._arrange, step, batch), partial(self._log, step)):
            try:
                work()
            except Exception as error:  # The change is made, so its call must not raise.
                log.warning("the record in %r is not up to date: %s", str(self.folder), error)
                if batch:
                    batch.trouble = f"the record is not up to date: {error}"

    def _arrange(self, step: Step, batch: Batch | None) -> None:
        moves, self._moves = self._moves, []
        if step.what == "undo":
            for old, new, label in reversed(moves):
                if old is None:
                    new.unlink(missing_ok=True)
                elif new.exists():
                    new.rename(self._class_folder(label) / old.name)
        shutil.rmtree(self._aside, ignore_errors=True)
        for before in step.before.classes if step.what in ("forget", "rename") else ():
            if not (after := step.after.with_id(before.id)):
                for file in self._images_of(before.label):
                    file.unlink()
            elif after.label != before.label:
                self._move(before.label, self._class_folder(after.label))
        if batch:
            self._file(batch, step)
        labels = {*step.before.labels, *step.after.labels}
        for folder in (each for each in subfolders(self.folder) if label_of(each) in labels):
            with suppress(OSError):  # unless it is empty
                if [file.name for file in folder.iterdir()] == [LABEL_FILE]:
                    (folder / LABEL_FILE).unlink()
                folder.rmdir()

    def _file(self, batch: Batch, step: Step) -> None:
        class_id, _ = step.after.recent_lessons[-1]
        label = next(record.label for record in step.after.classes if record.id == class_id)
        if batch.replaces:
            self._aside.mkdir()
            self._move(label, self._aside)
        folder = self._class_folder(label)
        for number, file in batch.files.items():
            # A power cut must not leave half an image in view. Windows syncs only what is writable.
            with file.open("r+b") as opened:
                os.fsync(opened.fileno())
            batch.files[number] = kept = file.rename(
                folder / f"r{step.after.revision:08}-{file.name}"
            )
            self._moves.append((None, kept, label))

    def _move(self, label: str, folder: Path) -> None:
        for file in self._images_of(label):
            self._moves.append((file, file.rename(folder / file.name), label))

    def _log(self, step: Step) -> None:
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "revision": step.after.revision,
            "what": step.what,
            "details": describe(step.before, step.after)[:500],
        }
        file, line = self.folder / LOG, json.dumps(entry, ensure_ascii=False).encode() + b"\n"
        most_bytes = self._limit_bytes // LOG_SHARE
        with writing(file) as folder:
            with file.open("a+b") as opened:
                size = opened.tell()
                opened.seek(max(size - 1, 0))
                if size + len(line) <= most_bytes and opened.read() in (b"", b"\n"):
                    opened.write(line)
                    return
            # It loses its older half, or the line that a full disk or a power cut left unfinished.
            lines = [*file.read_bytes().split(b"\n")[:-1], line]
            while sum(map(len, lines)) + len(lines) > most_bytes and len(lines) > 1:
                lines = lines[len(lines) // 2 :]
            folder.write(file, b"\n".join(lines))

    def _survey(self) -> None:
        for left in self.folder.glob(".lesson-*"):
            with suppress(StorageError), writing(left / "images", wait=False):
                shutil.rmtree(left, ignore_errors=True)
        kept, used_bytes = defaultdict(list), 0
        for file in sorted(self.folder.glob("*/*")):
            if _OURS.fullmatch(file.name) or file.parent.name.startswith(".lesson-"):
                used_bytes += (size := file.stat().st_size)
                if not file.parent.name.startswith(".lesson-"):
                    kept[file.parent].append((file, size))
        self._kept, self._used_bytes = kept, used_bytes

    def _evict_for(self, batch: Batch) -> bool:
        """Remove the oldest image of the largest class, so that all come to have equal shares."""
        sizes = {folder: sum(size for _, size in files) for folder, files in self._kept.items()}
        own = next((folder for folder in sizes if label_of(folder) == batch.label), self.folder)
        sizes[own] = sizes.get(own, 0) + batch.size_bytes
        folder = self._aside if sizes.get(self._aside) else max(sizes, key=sizes.__getitem__)
        if not self._kept.get(folder):
            return False
        file, size = self._kept[folder].pop(0)
        file.unlink(missing_ok=True)
        self._used_bytes -= size
        batch.displaced += folder != self._aside
        return True

    def _images_of(self, label: str) -> list[Path]:
        folders = (folder for folder in subfolders(self.folder) if label_of(folder) == label)
        return [
            file for folder in folders for file in folder.iterdir() if _OURS.fullmatch(file.name)
        ]

    def _class_folder(self, label: str) -> Path:
        for folder in subfolders(self.folder):
            if label_of(folder) == label:
                return folder
        name = _NOT_PORTABLE.sub(lambda match: f"%{ord(match[0]):02X}", label)
        if is_clutter(name) or name == LOG:
            name = f"class {name}"
        # On FAT, "Bolt" is taken if there is a "bolt".
        choices = (self.folder / (f"{name} {n}" if n > 1 else name) for n in count(1))
        folder = next(choice for choice in choices if not choice.exists())
        folder.mkdir()
        if folder.name != label:
            with writing(folder / LABEL_FILE) as locked:
                locked.write(folder / LABEL_FILE, label.encode())
        return folder
