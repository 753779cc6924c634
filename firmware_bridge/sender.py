"""Getting a caller's images to the server."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import BadImage
from ..inputs.images import ColorOrder, Framing, each_image
from ..inputs.vectors import each_vector
from .errors import Incomplete
from .link import Link
from .protocol import Command, Feature, Reader
from .wire_image import WireImage, check_size, pack_image, pack_vector


class Sender:
    def __init__(self, link: Link, color_order: ColorOrder) -> None:
        self._link, self._framing = link, Framing(color_order=color_order)

    def each(self, images: Any) -> Iterable[Any]:
        return each_image(images) if self._takes_images() else each_vector(images)

    def pack(self, image: Any) -> WireImage:
        info = self._link.info
        if isinstance(image, WireImage):
            packed = image
        elif self._takes_images():
            packed = pack_image(image, self._framing, info.max_image_bytes)
        else:
            packed = pack_vector(image, info.feature_dim)
        check_size(len(packed.data), info.max_image_bytes)
        return packed

    def send(self, command: Command, image: Any, before: bytes = b"", after: bytes = b"") -> Reader:
        """Send the image's bytes, then the command that uses them."""

        def attempt() -> Reader:
            self._link.put(Command.IMAGE, packed.data)
            return self._link.ask(command, before + packed.description + after)

        with self.naming(image):
            packed = self.pack(image)
            return self._link.persist(attempt, Incomplete)

    @contextmanager
    def naming(self, image: Any) -> Iterator[None]:
        """The server sees only bytes, so its refusal cannot say which file they came from."""
        try:
            yield
        except BadImage as error:
            if isinstance(image, str | os.PathLike):
                cause = str(error).removeprefix("cannot read the image: ")
                raise BadImage(f"cannot read {os.fspath(image)!r}: {cause}") from error
            raise

    def _takes_images(self) -> bool:
        return Feature.IMAGES in self._link.info.features
