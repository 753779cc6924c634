"""Labelled images as features, going on past those that cannot be read."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

from ..errors import BadImage
from ..extractors.extractor import Embedded, Extractor
from ..inputs.images import Framing, Images

BATCH = 32

Labelled = Mapping[str, Images]  # by label: a folder, a batch or any iterable
Tick = Callable[[], object]  # called once an image


class Sample(NamedTuple):
    image: str  # its path, or its label and number
    embedded: Embedded


class Unreadable(NamedTuple):
    image: str
    folder: str
    error: str  # which names the image too


class Reader:
    """Embeds images in order, and lists those that it could not."""

    def __init__(self, extractor: Extractor, framing: Framing, tick: Tick | None = None) -> None:
        self.extractor, self.framing, self._tick = extractor, framing, tick
        self.unreadable: list[Unreadable] = []

    def read(self, label: str, images: Images) -> Iterator[Sample]:
        for number, (image, result) in enumerate(self._attempts(images)):
            name = os.fspath(image) if _is_path(image) else f"{label}[{number}]"
            if self._tick:
                self._tick()
            if isinstance(result, BadImage):
                error = str(result) if _is_path(image) else f"{name}: {result}"
                self.unreadable.append(Unreadable(name, label, error))
            else:
                yield Sample(name, result)

    def failure(self, message: str) -> BadImage:
        """An error that still names every image that could not be read."""
        return BadImage("\n".join([message, *(entry.error for entry in self.unreadable)]))

    def _attempts(self, images: Images) -> Iterator[tuple[Any, Embedded | BadImage]]:
        remaining = iter(self.extractor.each(images))
        with ThreadPoolExecutor(self.extractor.threads) as pool:
            for first in remaining:
                # Only files are read ahead: a camera may fill the same buffer for its next frame.
                batch = [first, *islice(remaining, BATCH - 1 if _is_path(first) else 0)]
                yield from zip(batch, pool.map(self._attempt, batch), strict=True)

    def _attempt(self, image: Any) -> Embedded | BadImage:
        try:
            return self.extractor.embed_one(image, self.framing)
        except BadImage as error:
            return error


def _is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)
