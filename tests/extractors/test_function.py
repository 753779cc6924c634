"""Extractors that the user's own code runs."""

import threading

import numpy as np
import pytest
from helpers import picture_folders, pictures

from edge_cl import BadArgument, BadExtractor, Extractor, ExtractorMismatch, Learner, Unsupported
from edge_cl.export.freezing import frozen


def corners(pixels):
    return pixels[::7, ::7].ravel()


def extractor(function=corners, **changes):
    return Extractor.from_function(function, **{"size": 8, "id": "corners"} | changes)


def test_it_learns_from_files_and_opens_only_with_the_same_extractor(path, tmp_path):
    train = picture_folders(tmp_path / "train", ["bolt", "nut"])
    with Learner.create(path, extractor(), region=(0, 0, 0.9, 1)) as learner:
        for label in ("bolt", "nut"):
            learner.learn_class(train / label, label)
    learner = Learner.open(path, extractor(), threads=1)
    assert [learner.predict(pictures(kind, 1, 9)[0]).label for kind in (0, 1)] == ["bolt", "nut"]
    with pytest.raises(ExtractorMismatch, match="made from a function"):
        Learner.open(path)
    for change in ({"id": b"other weights"}, {"size": (9, 8)}, {"resample": "bicubic"}):
        with pytest.raises(ExtractorMismatch):
            Learner.open(path, extractor(**change))


def test_the_function_gets_rgb_pixels_of_its_size_in_the_callers_thread():
    seen = set()

    def function(pixels):
        seen.add((pixels.shape, pixels.dtype.name, threading.get_ident()))
        return pixels[0, 0]

    learner = Learner.create(None, extractor(function, size=(6, 4), threads=3), color_order="bgr")
    frames = [np.full((9, 9, 3), (1, 2, 3), np.uint8)] * 100
    found = learner.extractor.stream(frames, learner.framing)
    assert {tuple(each.features) for each in found} == {(3, 2, 1)}
    assert seen == {((4, 6, 3), "uint8", threading.get_ident())}


def test_a_function_may_reuse_its_buffer_and_spoil_its_input():
    buffer = np.zeros((1, 1, 12), np.float32)

    def careless(pixels):
        buffer[:] = corners(pixels)
        pixels[:] = 0
        return buffer

    frames = pictures(0, 5)
    for ours, clean in zip(
        *(list(extractor(f).stream(frames)) for f in (careless, corners)), strict=True
    ):
        np.testing.assert_array_equal(ours.features, clean.features)
        np.testing.assert_array_equal(ours.source, clean.source)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda pixels: pixels, "average a feature map"),
        (lambda pixels: None, "one vector of numbers"),
        (lambda pixels: 1 / 0, "ZeroDivisionError"),
        (lambda pixels: [np.nan, 1], "NaN"),
        (lambda pixels: np.ones(2 + (pixels.std() > 0)), "and now 3"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    with pytest.raises(BadExtractor, match=message):
        extractor(function).embed(pictures(0, 2))


@pytest.mark.parametrize("change", [{"id": ""}, {"size": 0}, {"size": "8"}, {"resample": "best"}])
def test_bad_settings(change):
    with pytest.raises(BadArgument):
        extractor(**change)


def test_what_needs_a_file_says_so():
    learner = Learner.create(None, extractor())
    learner.learn_class(pictures(0, 5))
    assert learner.memory_report().extractor_bytes == 0
    for needs_a_file in (lambda: frozen(learner), lambda: learner.memory_report(measure=True)):
        with pytest.raises(Unsupported, match="function"):
            needs_a_file()
