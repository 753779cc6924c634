"""Any image to the upright 8-bit RGB pixels that an extractor takes."""

import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..arrays import Array
from ..errors import BadArgument, BadImage
from .folders import FORMATS, VIDEO_ADVICE, image_files, is_folder, is_video
from .resizing import Extent, Region, Resizer

Encoded = str | os.PathLike[str] | bytes | bytearray | memoryview
ImageLike = Encoded | Image.Image | Array | Sequence[float]
Images = ImageLike | Iterable[ImageLike]
ColorOrder = Literal["rgb", "bgr"]

WHOLE_FRAME: Region = (0.0, 0.0, 1.0, 1.0)
MAX_PIXELS = 80_000_000
MAX_REGIONS = 1024  # of one frame; their pixels are all held at once
ENCODED_TYPES = (str, os.PathLike, bytes, bytearray, memoryview)
JPEG_FORMATS = ("JPEG", "MPO")
_CHANNELS = (1, 3, 4)
# 16-bit pixels that all stay below these are fewer bits in a wide type. A file states its range
# and may just be dark, so it is refused only if nothing would be left of it.
_DARKEST_ARRAY, _DARKEST_FILE = 2**12, 2**8
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = [_TURNS[orientation] for orientation in (5, 6, 7, 8)]


@dataclass(frozen=True)
class Framing:
    """Which part of a frame counts, and the channel order of arrays."""

    region: Region = WHOLE_FRAME
    color_order: ColorOrder = "rgb"

    def __post_init__(self) -> None:
        if self.color_order not in ("rgb", "bgr"):
            raise BadArgument(f'color_order is "rgb" or "bgr", not {self.color_order!r}')


def clean_region(region: Sequence[float] | None) -> Region:
    try:
        left, top, right, bottom = map(float, WHOLE_FRAME if region is None else region)
        if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
            return left, top, right, bottom
    except (TypeError, ValueError):
        pass
    raise BadArgument(
        "a region is (left, top, right, bottom) as fractions of the frame from 0 to 1, "
        f"such as (0.25, 0, 0.75, 1), not {region!r}"
    )


def clean_regions(regions: Iterable[Sequence[float]]) -> list[Region]:
    listed: list[Any] = (
        list(islice(regions, MAX_REGIONS + 1)) if isinstance(regions, Iterable) else [0]
    )
    if isinstance(regions, str) or not all(isinstance(region, Iterable) for region in listed):
        raise BadArgument(
            "regions is a list of regions, such as [(0, 0, 0.5, 1), (0.5, 0, 1, 1)], "
            f"not {regions!r}"
        )
    if len(listed) > MAX_REGIONS:
        raise BadArgument(f"one frame has at most {MAX_REGIONS:,} regions")
    return [clean_region(region) for region in listed]


def each_image(images: Any) -> Iterable[Any]:
    """The images of a folder, a batch or any iterable; one image alone is one image."""
    if isinstance(images, str | os.PathLike) and is_folder(images):
        return image_files(Path(images))
    single = (*ENCODED_TYPES, Image.Image, io.IOBase)
    if isinstance(images, single) or not isinstance(images, Iterable):
        return [images]
    shape = numeric_shape(images)
    if shape is None or shape == (0,) or len(shape) > 3:
        return images
    if len(shape) < 3 or shape[2] in _CHANNELS:
        return [images]
    if shape[0] in (3, 4):
        raise BadImage(
            f"an array of shape {shape} could be one channels-first image or {shape[0]} grey ones: "
            "pass [array] for one image, or list(array) for several"
        )
    return images


def numeric_shape(value: Any) -> tuple[int, ...] | None:
    """Of an array, or of nested lists of numbers. A list of arrays is a list of images."""
    if hasattr(value, "shape"):
        holds_paths = getattr(getattr(value, "dtype", None), "kind", None) in ("O", "S", "T", "U")
        return None if holds_paths and value.shape else tuple(value.shape)
    shape = []
    while isinstance(value, list | tuple) and value:
        shape.append(len(value))
        value = value[0]
    return tuple(shape) if isinstance(value, Real) else None


def to_pixels(image: Any, resizer: Resizer, framing: Framing) -> Array:
    """uint8 [height, width, 3], of the resizer's size."""
    return to_crops(image, resizer, [framing.region], framing.color_order)[0]


def whole_picture(image: Any, color_order: ColorOrder) -> Array:
    """`to_pixels` for an array or a Pillow image, at its own size."""
    if not isinstance(image, Image.Image):
        height, width, _ = pixel_array(image).shape
    else:
        try:
            width, height = upright(image).size
        except Exception as error:  # Pillow's decoders raise many types on damaged data.
            raise BadImage(f"cannot read the image: {error}") from error
    return to_pixels(image, Resizer(width, height, "bilinear"), Framing(WHOLE_FRAME, color_order))


def to_crops(
    image: Any, resizer: Resizer, regions: Sequence[Region], color_order: ColorOrder
) -> list[Array]:
    """`to_pixels` for each region, from one decoding."""
    if isinstance(image, np.ndarray) or not isinstance(image, (*ENCODED_TYPES, Image.Image)):
        return _from_array(image, resizer, regions, color_order)
    try:
        if isinstance(image, Image.Image):
            _check_size(*image.size)
            return _from_picture(image, resizer, regions)
        source = os.fspath(image) if isinstance(image, str | os.PathLike) else io.BytesIO(image)
        # Pillow imports all of its decoders when it lacks the first one that it is to try.
        import PIL.JpegImagePlugin  # noqa: F401

        with Image.open(source, formats=FORMATS) as opened:
            _check_size(*opened.size)
            return _from_picture(opened, resizer, regions, _drafted(opened, resizer, regions))
    except UnidentifiedImageError as error:
        video = isinstance(image, str | os.PathLike) and is_video(Path(image))
        reason = VIDEO_ADVICE if video else f"it is damaged, or none of {', '.join(FORMATS)}"
        raise BadImage(f"cannot read {_name(image)}: {reason}") from error
    except Image.DecompressionBombError as error:
        raise BadImage(
            f"cannot read {_name(image)}: an image has at most {MAX_PIXELS:,} pixels"
        ) from error
    except MemoryError as error:
        raise BadImage(f"cannot read {_name(image)}: there is not enough memory") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged data.
        reason = getattr(error, "strerror", None) or str(error)
        raise BadImage(f"cannot read {_name(image)}: {reason}") from error


def _drafted(image: Image.Image, resizer: Resizer, regions: Sequence[Region]) -> Extent | None:
    """Let a JPEG decode straight to a fraction of its size, and return that size, upright."""
    if image.format not in JPEG_FORMATS:
        return None
    turned = _turn_of(image) in _QUARTER_TURNS
    if not (draft := image.draft(None, resizer.smallest_decoding(image.size, regions, turned))):
        return None
    _, _, width, height = draft[1]
    return (height, width) if turned else (width, height)


def _from_picture(
    image: Image.Image, resizer: Resizer, regions: Sequence[Region], extent: Extent | None = None
) -> list[Array]:
    plain = _plain(upright(image))
    return [resizer(plain, region, extent) for region in regions]


def upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the other tags, and fails on a mistyped one."""
    image.load()  # A TIFF turns itself here, and drops its tag.
    turn = _turn_of(image)
    return image if turn is None else image.transpose(turn)


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def _name(image: Any) -> str:
    return repr(os.fspath(image)) if isinstance(image, str | os.PathLike) else "the image"


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise BadImage(f"it has {width}x{height} pixels; an image has from 1 to {MAX_PIXELS:,}")


def _plain(image: Image.Image) -> Image.Image:
    """As 8-bit RGB or grey."""
    if image.mode.startswith("I") or image.mode == "F":  # convert() would clip these to white
        image = _shallow(image)
    if image.has_transparency_data:
        image = _on_white(image.convert("RGBA"))
    return image if image.mode in ("RGB", "L") else image.convert("RGB")


def _shallow(image: Image.Image) -> Image.Image:
    """Grey of 16 or 32 bits, at 8."""
    deep = np.asarray(image)
    # Pillow holds 16-bit PGM in its 32-bit mode, and so do people their 8-bit pictures.
    sixteen_bits = image.format == "PPM" or deep.max() > 0xFF
    if image.mode == "I" and sixteen_bits and deep.min() >= 0 and deep.max() <= 0xFFFF:
        deep = deep.astype(np.uint16)
    grey = _to_uint8(deep, _DARKEST_FILE)
    if "transparency" in image.info:
        grey = np.where(deep == image.info["transparency"], np.uint8(255), grey)
    return Image.fromarray(grey)


def _on_white(rgba: Image.Image) -> Image.Image:
    # Cameras that pad pixels to four bytes leave the fourth at zero.
    if rgba.getbbox(alpha_only=True) is None:
        return rgba
    return Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba)


def pixel_array(image: Any) -> Array:
    """[height, width, channels], in the array's own type."""
    array = numeric_array(image, "an image is a path, encoded bytes, a Pillow image or an array")
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2 and array.shape[1] in _CHANNELS and len(array) > max(_CHANNELS):
        raise BadImage(
            f"an array of shape {array.shape} looks like one row of an image, or a file's bytes: "
            "pass the whole image or bytes(array), or array[..., None] if it is that narrow"
        )
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] not in _CHANNELS and len(array) in _CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in _CHANNELS:
        raise BadImage(
            f"an array of shape {np.shape(image)} is not one image: pass [height, width] or "
            "[height, width, 3 or 4]; a batch goes to predict_many, a JPEG buffer as bytes"
        )
    return array


def _from_array(
    image: Any, resizer: Resizer, regions: Sequence[Region], color_order: ColorOrder
) -> list[Array]:
    array = pixel_array(image)
    height, width, channels = array.shape
    _check_size(width, height)

    def plain(rows: Array) -> Image.Image:
        mode, data = {1: "L", 3: "RGB", 4: "RGBA"}[channels], np.ascontiguousarray(rows)
        layout = mode.replace("RGB", color_order.upper())
        return _plain(Image.frombytes(mode, (width, len(rows)), data, "raw", layout))

    return resizer.of_array(_to_uint8(array, _DARKEST_ARRAY), regions, color_order == "bgr", plain)


def numeric_array(value: Any, expected: str) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "buif":
            return array
    except (TypeError, ValueError):
        pass
    raise BadImage(f"{expected}, not {type(value).__name__}")


def _to_uint8(array: Array, darkest: int) -> Array:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.itemsize == 2:
        if 0 < (high := array.max()) < darkest:
            raise BadImage(
                f"16-bit pixels run to 65535 and these stop at {high}, which is nearly black: "
                "scale 8-, 10- or 12-bit data to the full range, or pass 8-bit pixels"
            )
        return (array >> 8).astype(np.uint8)
    low, high = float(array.min()), float(array.max())
    if array.dtype.kind in "bf" and low >= 0 and high <= 1:
        scaled: Array = np.rint(array * np.float32(255))
        return scaled.astype(np.uint8)
    if low >= 0 and high <= 255 and not (array % 1).any():
        return array.astype(np.uint8)
    raise BadImage(
        f"{array.dtype} pixels from {low:g} to {high:g} have no known range: "
        "pass uint8, uint16, or floats from 0 to 1"
    )
