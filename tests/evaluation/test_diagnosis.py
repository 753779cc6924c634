import numpy as np
import pytest
from helpers import picture_folders, pictures
from PIL import Image, ImageFilter, ImageOps

from edge_cl import Extractor, Learner
from edge_cl.evaluation import evaluate
from edge_cl.export import default_extractor


def clean(picture):
    return picture


def swapped(picture):
    return Image.merge("RGB", picture.split()[::-1])


def dark(picture):
    return picture.point(lambda value: value // 5)


def blurred(picture):
    return picture.filter(ImageFilter.GaussianBlur(picture.width / 30))


def turned(picture):
    return picture.rotate(60, Image.Resampling.BICUBIC)


def photos(data, part, fault, count):
    folders = sorted((data / "eth80" / part).iterdir())[::10]
    files = {folder.name: sorted(folder.iterdir())[:count] for folder in folders}
    return {
        label: [fault(Image.open(file).convert("RGB")) for file in members]
        for label, members in files.items()
    }


def taught_with(data, fault):
    learner = Learner.create(None, default_extractor())
    for label, images in photos(data, "train", fault, 20).items():
        learner.learn_class(images, label)
    return learner


def causes(result):
    assert result.total.missed * result.total.images >= 8, "too few rejections to be a test"
    return [finding.cause for finding in result.rejection_causes]


@pytest.fixture(scope="module")
def learner(data):
    return taught_with(data, clean)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (swapped, ["swapped_channels"]),
        (dark, ["darkness"]),
        (blurred, ["blur"]),
        (turned, []),
        (ImageOps.invert, []),
    ],
)
def test_the_fault_is_named_and_no_other(data, learner, fault, expected):
    assert causes(evaluate(learner, photos(data, "test", fault, 5))) == expected


def test_clean_images_raise_no_alarm_even_when_many_are_rejected(data, learner, path):
    learner.save_copy(path)
    strict = Learner.open(path, accept_rate=0.1)
    assert causes(evaluate(strict, photos(data, "test", clean, 8))) == []


def test_a_camera_that_was_always_dark_and_soft_is_not_blamed(data):
    def dim(picture):
        return blurred(picture).point(lambda value: value // 2)

    images = photos(data, "test", lambda picture: dim(turned(picture)), 6)
    assert causes(evaluate(taught_with(data, dim), images)) == []


def test_lessons_in_the_wrong_colour_order_are_named_everywhere(run, path, tiny, tmp_path):
    with Learner.create(path, tiny, color_order="bgr", region=(0, 0, 0.9, 1)) as learner:
        for kind, label in enumerate("abc"):
            learner.learn_class(pictures(kind, 20, seed=5), label)
    folder, page = picture_folders(tmp_path / "test", "abc"), tmp_path / "r.html"
    (result,), _ = run("evaluate", path, folder, "--json", "--html", page)
    (finding,) = result["rejection_causes"]
    assert (finding["cause"], finding["tried"]) == ("swapped_channels", 18)
    (warning,) = result["warnings"]
    assert f"channels: {finding['images']} of the 18 tried are accepted" in warning
    assert warning in page.read_text()
    assert f"warning: {warning}" in run("evaluate", path, folder)[0]


def test_black_frames_of_a_few_pixels_are_no_finding():
    learner = Learner.create(None, Extractor.from_function(np.ravel, size=2, id="pixels"))
    learner.learn_class(pictures(0, 20), "a")
    assert causes(evaluate(learner, {"a": np.zeros((8, 9, 9, 3), np.uint8)})) == []
