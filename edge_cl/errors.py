"""Everything edge-cl raises on purpose. A call that raises has changed nothing."""

from collections.abc import Iterator
from contextlib import contextmanager


class EdgeCLError(Exception):
    """Base of all edge-cl errors."""


class BadArgument(EdgeCLError, ValueError):
    """A label, size, region or option is not valid."""


class BadImage(EdgeCLError, ValueError):
    """An image or feature vector cannot be used, or there is none."""


class BadExtractor(EdgeCLError):
    """An extractor cannot be loaded, built or run."""


class ExtractorMismatch(EdgeCLError):
    """The extractor that the model was taught with is missing, or another one was given."""


class BudgetExceeded(EdgeCLError):
    """The change does not fit the model's budget."""


class CorruptModel(EdgeCLError):
    """The file is damaged, or is not a model."""


class NewerFormat(EdgeCLError):
    """The file is whole, but a later release of edge-cl wrote it."""


class StorageError(EdgeCLError, OSError):
    """The file system refused a read or a write."""


class ModelExists(StorageError, FileExistsError):
    """The path for a new model is taken."""


class ModelNotFound(StorageError, FileNotFoundError):
    """There is no model at the path."""


class VolatileStorage(StorageError):
    """Writes to the model's folder stay in RAM, and `allow_volatile` was not given."""


class ReadOnly(EdgeCLError):
    """A change was asked of a learner opened with `read_only=True`."""


class Closed(EdgeCLError):
    """The learner or the lesson has ended."""


class NoClasses(EdgeCLError):
    """The model has learned nothing yet."""


class UnknownLabel(EdgeCLError, LookupError):
    """The model has no class with this label."""


class Conflict(EdgeCLError):
    """A label or class id is already taken."""


class Unsupported(EdgeCLError):
    """The model's method does not offer this operation."""


@contextmanager
def requires_extra(extra: str, error: type[EdgeCLError] = BadExtractor) -> Iterator[None]:
    """Around an import: if it fails, say which of edge-cl's extras has the missing package."""
    try:
        yield
    except ImportError as cause:
        raise error(f"this needs edge-cl's [{extra}] extra ({cause})") from cause
