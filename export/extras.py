"""Naming the extra that a missing package belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import BadExtractor


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise BadExtractor(f"this needs edge-cl's [{extra}] extra ({error})") from error
