"""Resizing by area: exact, alike from every source, and free of aliasing."""

import io

import numpy as np
import pytest
from PIL import Image
from skimage import data as photos

from edge_cl.inputs.images import WHOLE_FRAME, Framing, to_pixels
from edge_cl.inputs.resizing import Resizer, stretching

AREA = Resizer(128, 128, "area")
rng = np.random.default_rng(0)


def pixels(image, region=WHOLE_FRAME, color_order="rgb", resizer=AREA):
    return to_pixels(image, resizer, Framing(region, color_order)).astype(int)


def weave(width, height, period, degrees):
    y, x = np.ogrid[:height, :width]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    waves = (
        np.sin(2 * np.pi / period * axis + 1) for axis in (cos * x + sin * y, cos * y - sin * x)
    )
    return Image.fromarray((127.5 + 50 * sum(waves)).astype(np.uint8)).convert("RGB")


@pytest.mark.parametrize(
    "size", [(1, 1), (20, 32), (700, 90), (640, 480), (1366, 768), (4001, 2200)]
)
@pytest.mark.parametrize("region", [WHOLE_FRAME, (0.1, 0.33, 0.9, 0.98), (0.9999, 0.5, 1, 0.5001)])
@pytest.mark.parametrize("resizer", [AREA, Resizer(30, 7, "area")])
def test_an_array_gives_exactly_the_pixels_of_its_image(size, region, resizer):
    array = rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    expected = pixels(Image.fromarray(array), region, resizer=resizer)
    assert expected.shape == (resizer.height, resizer.width, 3)
    for given, order in ((array, "rgb"), (array[..., ::-1], "bgr")):
        np.testing.assert_array_equal(pixels(given, region, order, resizer), expected)


@pytest.mark.parametrize("fourth", [0, 255, 100, np.arange(640) % 2 * 255])
@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_a_fourth_channel_counts_as_in_an_image(fourth, order):
    array = rng.integers(256, size=(480, 640, 4), dtype=np.uint8)
    array[..., 3] = fourth
    given = array[..., [2, 1, 0, 3]] if order == "bgr" else array
    np.testing.assert_array_equal(pixels(given, color_order=order), pixels(Image.fromarray(array)))


@pytest.mark.parametrize("size", [(3, 3), (1920, 1080), (3840, 2160)])
def test_white_stays_white(size):
    assert (pixels(np.full((*size[::-1], 3), 255, np.uint8)) == 255).all()


def test_the_products_in_tiles_equal_the_whole_ones():
    for columns, rows in zip(range(1, 224), range(223, 0, -1), strict=True):
        array = rng.integers(256, size=(rows, columns, 3), dtype=np.uint8)
        planes = stretching(rows, 128) @ np.float64(array.transpose(2, 0, 1))
        exact = np.floor(planes @ stretching(columns, 128).T + 0.5).clip(0, 255)
        np.testing.assert_array_equal(pixels(array), exact.transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("size", "kernel"),
    [((640, 480), "BOX"), ((1920, 1080), "BOX"), ((32, 32), "BICUBIC"), ((20, 32), "BICUBIC")],
)
def test_it_is_close_to_pillows_filters(size, kernel):
    photo = Image.fromarray(photos.coffee()).resize(size)
    theirs = pixels(photo.resize(AREA.size, Image.Resampling[kernel]))
    half_a_pixel_aside = np.abs(np.diff(theirs, axis=0)).mean() / 2
    assert np.abs(pixels(photo) - theirs).mean() < half_a_pixel_aside


@pytest.mark.parametrize("size", [(800, 600), (1366, 768), (1920, 1080)])
@pytest.mark.parametrize(("period", "degrees"), [(2.1, 0), (3, 45), (4.3, 0), (5.6, 10), (8.4, 0)])
def test_a_weave_looks_alike_in_a_jpeg_and_in_its_array(size, period, degrees):
    weave(*size, period, degrees).save(file := io.BytesIO(), "JPEG", quality=92)
    array = np.asarray(Image.open(file))
    for region in (WHOLE_FRAME, (0.13, 0.2, 0.71, 0.9)):
        assert np.abs(pixels(file.getvalue(), region) - pixels(array, region)).max() <= 2


@pytest.mark.parametrize("period", [2, 2.1, 2.8, 4.3, 5.6, 7.5, 8.4])
@pytest.mark.parametrize("degrees", [0, 10, 45])
def test_a_weave_finer_than_the_pixels_fades(period, degrees):
    belt = weave(1920, 1080, period, degrees)
    assert pixels(belt).std() < np.std(belt) / 5


def test_a_turned_jpeg_decodes_to_the_same_blocks():
    exif = Image.Exif()
    exif[274] = 6
    weave(1920, 480, 4.3, 10).save(file := io.BytesIO(), "JPEG", quality=92, exif=exif)
    array, region = np.rot90(Image.open(file), -1), (0, 0.2, 1, 0.4)
    assert np.abs(pixels(file.getvalue(), region) - pixels(array, region)).max() <= 2
