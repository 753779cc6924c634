"""The one file that holds a model."""

from pathlib import Path

from ..errors import CorruptModel, ModelExists, ModelNotFound, NewerFormat, StorageError
from ..methods import METHODS, head_of
from ..methods.head import Head
from ..methods.validation import validate
from ..model.file_format import MAGIC, decode
from ..model.state import MAX_BUDGET_BYTES


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # A wrong path may name something huge; its first bytes are enough to refuse it.
            if (start := file.read(len(MAGIC))) != MAGIC or path.stat().st_size > MAX_BUDGET_BYTES:
                return start
            return start + file.read()
    except FileNotFoundError as error:
        raise ModelNotFound(f"there is no model at {str(path)!r}") from error
    except OSError as error:
        raise StorageError(f"cannot read {str(path)!r}: {error.strerror}") from error


def parse(data: bytes, path: Path) -> Head:
    try:
        model = decode(data)
        validate(model, METHODS[model.method])
    except (CorruptModel, NewerFormat) as error:
        raise type(error)(f"cannot open {str(path)!r}: {error}") from error
    return head_of(model)


def load(path: Path) -> Head:
    return parse(read_bytes(path), path)


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise ModelExists(f"{str(path)!r} already exists; open it, or choose another path")
