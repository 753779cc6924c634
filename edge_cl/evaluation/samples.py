"""Labelled images as features, going on past those that cannot be read."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..errors import BadImage
from ..extractors.extractor import Embedded, Extractor
from ..inputs.images import Framing, Images

Labelled = Mapping[str, Images]  # by label: a folder, a batch or any iterable
OnImage = Callable[[], object]  # called once an image


class Sample(NamedTuple):
    image: str  # its path, or its label and number
    embedded: Embedded


class Unreadable(NamedTuple):
    image: str
    folder: str
    error: str  # which names the image too


class Reader:
    """Embeds images in order, and lists those that it could not."""

    def __init__(
        self, extractor: Extractor, framing: Framing, on_image: OnImage | None = None
    ) -> None:
        self.extractor, self.framing, self._on_image = extractor, framing, on_image
        self.unreadable: list[Unreadable] = []

    def read(self, label: str, images: Images) -> Iterator[Sample]:
        paths: deque[str | None] = deque()  # of the images that are in flight

        def remember_path(image: Any) -> Any:
            paths.append(os.fspath(image) if isinstance(image, str | os.PathLike) else None)
            return image

        results = self.extractor.attempts(
            map(remember_path, self.extractor.each(images)), self.framing
        )
        for number, result in enumerate(results):
            path = paths.popleft()
            name = path or f"{label}[{number}]"
            if self._on_image:
                self._on_image()
            if isinstance(result, BadImage):
                error = str(result) if path else f"{name}: {result}"
                self.unreadable.append(Unreadable(name, label, error))
            else:
                yield Sample(name, result)

    def failure(self, message: str) -> BadImage:
        """An error that still names every image that could not be read."""
        return BadImage("\n".join([message, *(entry.error for entry in self.unreadable)]))
