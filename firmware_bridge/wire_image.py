"""Images as they cross the line."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import BadImage
from ..inputs.folders import FORMATS
from ..inputs.images import (
    JPEG_FORMATS,
    Framing,
    ImageLike,
    whole_picture,
)
from ..inputs.numbers import whole_number
from ..inputs.vectors import to_vector
from .protocol import PICTURE, Format

MAX_PIXELS = 2**24  # a small file can unpack to more pixels than a board has RAM for
_MAX_JPEG_PIXELS = 4 * MAX_PIXELS  # they are decoded at a fraction of their size
_PIXEL_BYTES = {Format.RGB888: 3, Format.RGB565_LE: 2, Format.RGB565_BE: 2, Format.GREY: 1}


@dataclass(frozen=True)
class WireImage:
    """Bytes in one of the protocol's formats. Only raw pixels need a width and a height."""

    format: Format
    data: bytes = b""
    width: int = 0
    height: int = 0

    def __post_init__(self) -> None:
        for name in ("width", "height"):
            whole_number(getattr(self, name), name, 0, 0xFFFF)

    @property
    def description(self) -> bytes:
        return PICTURE.pack(self.format, self.width, self.height, len(self.data))


CAMERA = WireImage(Format.CAMERA)  # in place of an image: the server takes one with its camera


def check_size(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise BadImage(f"the image takes {size_bytes:,} bytes; the server's limit is {max_bytes:,}")


def pack_vector(vector: Any, dim: int) -> WireImage:
    return WireImage(Format.FLOAT32, to_vector(vector, dim).astype("<f4").tobytes())


def pack_image(image: Any, framing: Framing, max_bytes: int) -> WireImage:
    """Without loss, so that the server computes what a local `Learner` would."""
    if isinstance(image, str | os.PathLike):
        try:
            check_size(Path(image).stat().st_size, max_bytes)
            with Path(image).open("rb") as file:
                return WireImage(Format.JPEG, file.read(max_bytes + 1))
        except OSError as error:
            raise BadImage(error.strerror or error) from error
    if isinstance(image, bytes | bytearray | memoryview):
        return WireImage(Format.JPEG, bytes(image))
    pixels = whole_picture(image, framing.color_order)
    is_grey = (pixels == pixels[..., :1]).all()
    png = io.BytesIO()
    Image.fromarray(pixels[..., 0] if is_grey else pixels).save(png, "PNG")
    return WireImage(Format.JPEG, png.getvalue())


def unpack(image: WireImage) -> ImageLike:
    """Pixels become Pillow images, which the learner's `color_order` does not touch."""
    data, size = image.data, (image.width, image.height)
    if image.format == Format.JPEG:
        _check_pixels(data)
        return data
    if image.format == Format.FLOAT32:
        if len(data) % 4:
            raise BadImage(f"{len(data)} bytes are not a whole number of 4-byte floats")
        return np.frombuffer(data, "<f4")
    needed = image.width * image.height * _PIXEL_BYTES[image.format]
    if not data or len(data) != needed:
        raise BadImage(
            f"{image.width}x{image.height} pixels of {image.format.name} take {needed:,} bytes, "
            f"and {len(data):,} came"
        )
    if image.format == Format.GREY:
        return Image.frombytes("L", size, data)
    if image.format == Format.RGB888:
        return Image.frombytes("RGB", size, data)
    if image.format == Format.RGB565_BE:
        data = np.frombuffer(data, np.uint16).byteswap().tobytes()
    return Image.frombytes("RGB", size, data, "raw", "BGR;16")


def _check_pixels(data: bytes) -> None:
    pixels, limit = 0, MAX_PIXELS
    # The learner says what is wrong with a file that cannot be opened.
    with suppress(Exception), Image.open(io.BytesIO(data), formats=FORMATS) as opened:
        pixels = opened.width * opened.height
        limit = _MAX_JPEG_PIXELS if opened.format in JPEG_FORMATS else MAX_PIXELS
    if pixels > limit:
        raise BadImage(f"the image has {pixels:,} pixels; over the line the limit is {limit:,}")
