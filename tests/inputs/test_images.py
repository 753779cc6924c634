"""The same picture gives the same pixels, however it was saved or passed."""

import io
import random
import struct
import zlib

import numpy as np
import pytest
from helpers import pictures, png_chunk
from PIL import Image

from edge_cl import BadImage, Learner
from edge_cl.inputs.images import WHOLE_FRAME, Framing, to_pixels
from edge_cl.inputs.resizing import RESAMPLINGS, Resizer

_DOWN, _ACROSS = np.mgrid[0:1:120j, 0:1:160j]
# Smooth, so that lossy formats stay close, and unlike itself under every turn or swap of channels.
RGB = np.rint(255 * np.dstack([_ACROSS, _DOWN, _ACROSS * _DOWN])).astype(np.uint8)
GREY = np.rint(170 * _ACROSS + 85 * _DOWN).astype(np.uint8)
OPAQUE = np.full_like(GREY, 255)
COLOURS, GREYS = Image.fromarray(RGB), Image.fromarray(GREY)
DEEP_GREYS = Image.fromarray(GREY * np.uint16(257))
PALETTE = COLOURS.quantize()
# How a picture is stored for each EXIF orientation to show it upright.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.fixture(params=RESAMPLINGS)
def pixels(request):
    def pixels(image, region=WHOLE_FRAME, color_order="rgb"):
        resizer = Resizer(32, 32, request.param)
        return to_pixels(image, resizer, Framing(region, color_order)).astype(int)

    return pixels


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def deep_png(array, colour_type):
    """Pillow cannot write 16-bit colour."""
    header = struct.pack(">IIBBBBB", array.shape[1], len(array), 16, colour_type, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in array * np.uint16(257))
    chunks = (b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


EXACT = {
    "PNG": (saved(COLOURS, "PNG"), RGB),
    "PNG alpha": (saved(COLOURS.convert("RGBA"), "PNG"), RGB),
    "PNG palette": (saved(PALETTE, "PNG"), np.asarray(PALETTE.convert("RGB"))),
    "PNG grey": (saved(GREYS, "PNG"), GREY),
    "PNG grey alpha": (saved(GREYS.convert("LA"), "PNG"), GREY),
    "PNG 1-bit": (saved(Image.fromarray(GREY > 99), "PNG"), OPAQUE * (GREY > 99)),
    "PNG 16-bit grey": (saved(DEEP_GREYS, "PNG"), GREY),
    "PNG 16-bit grey alpha": (deep_png(np.dstack([GREY, OPAQUE]), 4), GREY),
    "PNG 16-bit colour": (deep_png(RGB, 2), RGB),
    "BMP": (saved(COLOURS, "BMP"), RGB),
    "BMP 32-bit": (saved(COLOURS.convert("RGBA"), "BMP"), RGB),
    "GIF": (saved(GREYS, "GIF"), GREY),
    "TIFF": (saved(COLOURS, "TIFF", compression="tiff_lzw"), RGB),
    "TIFF CMYK": (saved(COLOURS.convert("CMYK"), "TIFF"), RGB),
    "TIFF 16-bit": (saved(DEEP_GREYS, "TIFF"), GREY),
    "TIFF big-endian": (saved(Image.fromarray((GREY * 256.0).astype(">u2")), "TIFF"), GREY),
    "TIFF 32-bit": (saved(GREYS.convert("I"), "TIFF"), GREY),
    "TIFF float": (saved(Image.fromarray(GREY / np.float32(255)), "TIFF"), GREY),
    "WebP": (saved(COLOURS, "WEBP", lossless=True), RGB),
    "PPM": (saved(COLOURS, "PPM"), RGB),
    "PGM": (saved(GREYS, "PPM"), GREY),
    "PGM 16-bit": (saved(DEEP_GREYS, "PPM"), GREY),
    "PGM 10-bit": (b"P5 160 120 1020\n" + (GREY * 4.0).astype(">u2").tobytes(), GREY),
    "PGM text": (b"P2 160 120 255\n" + " ".join(map(str, GREY.ravel())).encode(), GREY),
    "bytearray": (bytearray(saved(COLOURS, "PNG")), RGB),
    "memoryview": (memoryview(saved(COLOURS, "PNG")), RGB),
    "Pillow": (COLOURS, RGB),
    "Pillow RGBX": (COLOURS.convert("RGBX"), RGB),
    "Pillow 32-bit": (GREYS.convert("I"), GREY),
    "Pillow float": (GREYS.convert("F"), GREY),
    "grey as colour": (np.dstack([GREY] * 3), GREY),
    "one channel": (GREY[..., None], GREY),
    "RGBA": (np.dstack([RGB, OPAQUE]), RGB),
    "padded to four bytes": (np.dstack([RGB, 0 * OPAQUE]), RGB),
    "uint16": (RGB * np.uint16(257), RGB),
    "uint16 big-endian": ((RGB * 256.0).astype(">u2"), RGB),
    "int64": (RGB.astype(np.int64), RGB),
    "floats to 1": (RGB / 255, RGB),
    "half floats": ((RGB / 255).astype(np.float16), RGB),
    "whole floats to 255": (RGB.astype(np.float32), RGB),
    "bool": (GREY > 99, OPAQUE * (GREY > 99)),
    "column-major": (np.asfortranarray(RGB), RGB),
    "strided": (RGB[::-1].repeat(2, axis=1)[::-1, ::2], RGB),
    "read-only": (read_only(RGB), RGB),
    "channels first": (RGB.transpose(2, 0, 1), RGB),
    "batch of one": (RGB[None], RGB),
    "nested lists": (RGB.tolist(), RGB),
}
LOSSY = {
    "JPEG": (saved(COLOURS, "JPEG", quality=95), RGB),
    "JPEG progressive": (saved(COLOURS, "JPEG", quality=95, progressive=True), RGB),
    "JPEG grey": (saved(GREYS, "JPEG", quality=95), GREY),
    "JPEG CMYK": (saved(COLOURS.convert("CMYK"), "JPEG", quality=95), RGB),
    "JPEG with a preview": (saved(COLOURS, "MPO", save_all=True, append_images=[GREYS]), RGB),
    "WebP lossy": (saved(COLOURS, "WEBP", quality=95), RGB),
    "AVIF": (saved(COLOURS, "AVIF", quality=95, speed=10), RGB),
}


@pytest.mark.parametrize("name", EXACT)
def test_lossless_forms_give_identical_pixels(pixels, name):
    image, picture = EXACT[name]
    np.testing.assert_array_equal(pixels(image), pixels(picture))


@pytest.mark.parametrize("name", LOSSY)
def test_lossy_forms_give_close_pixels(pixels, name):
    image, picture = LOSSY[name]
    assert np.abs(pixels(image) - pixels(picture)).mean() < 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_picture_is_turned_upright_before_it_is_cropped(pixels, tmp_path, kind, orientation):
    exif, region = Image.Exif(), (0.5, 0, 1, 0.6)
    exif[0x0112] = orientation
    file = tmp_path / "picture"
    file.write_bytes(saved(Image.fromarray(STORED[orientation](RGB)), kind, exif=exif))
    with Image.open(file) as opened:
        for image in (file, file.read_bytes(), opened, opened):
            assert np.abs(pixels(image, region) - pixels(RGB, region)).mean() < 2.5


def test_a_mistyped_exif_tag_does_not_spoil_the_picture(pixels):
    tags = struct.pack("<HHHII HHI4s I", 2, 0x0112, 3, 1, 6, 0x0128, 2, 4, b"dpi", 0)
    file = saved(Image.fromarray(STORED[6](RGB)), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    assert np.abs(pixels(file) - pixels(RGB)).mean() < 2.5


def test_transparent_parts_are_white_whatever_lies_under_them(pixels):
    hidden = GREY < 60
    white = np.where(hidden, OPAQUE, GREY)
    keyed = np.where(hidden, np.uint8(7), GREY)
    rgba = np.dstack([GREY] * 3 + [OPAQUE * ~hidden])
    for image in (
        rgba,
        saved(Image.fromarray(rgba), "PNG"),
        saved(Image.fromarray(rgba), "WEBP", lossless=True),
        saved(Image.fromarray(keyed).convert("P"), "PNG", transparency=7),
        saved(Image.fromarray(keyed), "PNG", transparency=7),
        saved(Image.fromarray(keyed * np.uint16(257)), "PNG", transparency=7 * 257),
    ):
        np.testing.assert_array_equal(pixels(image), pixels(white))


def test_bgr_applies_to_arrays_alone(pixels):
    bgr = RGB[..., ::-1]
    for image in (bgr, np.dstack([bgr, OPAQUE]), bgr / 255, COLOURS, saved(COLOURS, "PNG")):
        np.testing.assert_array_equal(pixels(image, color_order="bgr"), pixels(RGB))


def test_a_dark_16_bit_file_is_a_dark_picture(pixels):
    dark = GREY // 32
    file = saved(Image.fromarray(dark * np.uint16(257)), "PNG")
    np.testing.assert_array_equal(pixels(file), pixels(dark))


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (1, 5000, 3), (5000, 1, 3), (2, 2)])
def test_any_proportions_are_taken(pixels, shape):
    assert (pixels(np.full(shape, 77, np.uint8)) == 77).all()


def test_real_photos_in_every_orientation_get_one_answer(data, tiny):
    learner = Learner.create(None, tiny)
    upright = np.asarray(Image.open(data / "image_formats/exif/Landscape_1.jpg"))
    for orientation, store in STORED.items():
        learner.learn_class(store(upright), str(orientation))
    answers = learner.predict_many(data / "image_formats/exif")
    assert [answer.nearest for answer in answers] == ["1"] * 8


def test_the_png_suite(data, pixels):
    images = {file.stem: pixels(file) for file in (data / "image_formats/pngsuite").glob("*.png")}
    interlaced = [name for name in images if name[3] == "i"]
    assert len(interlaced) > 10
    for name in interlaced:
        np.testing.assert_array_equal(images[name], images[f"{name[:3]}n{name[4:]}"])
    # One picture on a transparent ground, in several depths.
    for names in (["tbbn0g04", "tbwn0g16"], ["tbbn2c16", "tbgn2c16", "tbrn2c08", "tbyn3p08"]):
        assert all(np.abs(images[name] - images[names[0]]).mean() < 3 for name in names)
    assert all(np.ptp(images[name]) > 200 for name in images if name.endswith("16"))


REFUSED = {
    "floats to 255": (RGB * 0.7, "no known range: pass uint8"),
    "normalised floats": (RGB / 128 - 1, "no known range"),
    "NaN": (np.full((9, 9), np.nan), "no known range"),
    "infinity": (np.full((9, 9), np.inf), "no known range"),
    "signed": (RGB.astype(np.int8), "no known range"),
    "8 bits in 16": (RGB.astype(np.uint16), "stop at 255"),
    "12 bits in 16": (RGB * np.uint16(16), "stop at 4080"),
    "8 bits in a 16-bit file": (saved(Image.fromarray(GREY.astype(np.uint16)), "PNG"), "stop at"),
    "batch": (np.stack([RGB, RGB]), "predict_many"),
    "two channels": (RGB[..., :2], "not one image"),
    "one row": (RGB[0], "one row of an image"),
    "flat buffer": (np.frombuffer(LOSSY["JPEG"][0], np.uint8), "as bytes"),
    "column buffer": (np.frombuffer(LOSSY["JPEG"][0], np.uint8)[:, None], r"bytes\(array\)"),
    "no pixels": (RGB[:0], "160x0 pixels"),
    "None": (None, "not NoneType"),
    "ragged": ([[1, 2], [3]], "not list"),
    "complex": (RGB * 1j, "not ndarray"),
    "empty bytes": (b"", "damaged"),
    "HEIC": (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "none of JPEG"),
    "PostScript": (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "none of JPEG"),
    "missing": ("absent.jpg", "'absent.jpg': No such file"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_unclear_is_refused_with_its_cause(tiny, name):
    image, cause = REFUSED[name]
    with pytest.raises(BadImage, match=cause):
        tiny.embed_one(image)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", ["PNG", "BMP", "GIF", "TIFF", "WebP", "PGM", *LOSSY])
def test_a_cut_file_is_refused_and_a_scrambled_one_raises_nothing_else(tiny, name):
    file, chance, refused = (EXACT | LOSSY)[name][0], random.Random(0), 0
    with pytest.raises(BadImage):
        tiny.embed_one(file[: len(file) // 3])
    for _ in range(40):
        scrambled = bytearray(file)
        scrambled[chance.randrange(chance.choice([12, 200]))] ^= 1 << chance.randrange(8)
        try:
            tiny.embed_one(scrambled)
        except BadImage:
            refused += 1
    assert refused


def test_one_image_is_one_image_and_a_batch_is_many(tiny, tmp_path):
    def count(images):
        return Learner.create(None, tiny).learn_class(images, steps=0).images

    COLOURS.save(file := tmp_path / "picture.png")
    singles = [RGB, GREY, GREY[..., None], RGB.tolist(), GREY.tolist(), COLOURS]
    singles += [file, str(file), file.read_bytes(), [RGB.transpose(2, 0, 1)]]
    assert [count(image) for image in singles] == [1] * len(singles)
    batch = pictures(0, 5)
    batches = [batch, list(batch), iter(batch), batch.tolist(), batch[..., 0]]
    batches += [batch.transpose(0, 3, 1, 2), np.array([str(file)] * 5)]
    assert [count(images) for images in batches] == [5] * len(batches)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (RGB.transpose(2, 0, 1), r"pass \[array\] for one image"),
        (np.stack([GREY, GREY, GREY, OPAQUE]), r"pass \[array\] for one image"),
        (list(RGB), "one row of an image"),
        (np.frombuffer(LOSSY["JPEG"][0], np.uint8), "as bytes"),
        (np.array(7), "not one image"),
        (io.BytesIO(LOSSY["JPEG"][0]), "not BytesIO"),
        ("", "No such file"),
        ("A" * 5000, "too long"),
        (RGB[None][:0], "no images"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_lesson_says_what_to_pass(tiny, images, cause):
    with pytest.raises(BadImage, match=cause):
        Learner.create(None, tiny).learn_class(images)
