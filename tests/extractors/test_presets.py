"""The integer presets, their resizing, and rejection and advice on their features."""

import json

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from skimage import data as photos

from edge_cl import Extractor, Learner
from edge_cl.cli import main
from edge_cl.demo import photographs
from edge_cl.export import default_extractor
from edge_cl.export.floating import float_model
from edge_cl.export.presets import PRESETS, preset_backbone, serialized
from edge_cl.flows.features import prepare, split
from edge_cl.inputs.images import Framing, to_pixels
from edge_cl.inputs.resizing import Resizer

rng = np.random.default_rng(0)


@pytest.fixture(params=["camera", "fast"])
def preset(request):
    return request.param


def test_each_builds_to_its_identity(preset, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_CL_CACHE", str(tmp_path))
    assert default_extractor(preset).identity == PRESETS[preset].identity


def test_camera_is_the_default_and_each_view_has_unit_length(camera):
    assert default_extractor().identity == camera.identity
    features = camera.embed([photos.coffee(), np.zeros((9, 9), np.uint8)])
    for view in split(features, list(camera.views.values())):
        np.testing.assert_allclose(np.linalg.norm(view, axis=1), 1, rtol=1e-4)


def test_it_stays_near_the_float_network_on_photos_and_grey_textures(preset, tmp_path):
    (tmp_path / "f.onnx").write_bytes(serialized(float_model(preset_backbone(preset)), preset))
    names = ("astronaut", "coffee", "chelsea", "rocket", "brick", "grass", "gravel", "coins")
    images = [getattr(photos, name)() for name in names]
    ours, exact = (
        prepare(e.embed(images), len(e.views) == 1)
        for e in (default_extractor(preset), Extractor.load(tmp_path / "f.onnx"))
    )
    distances = np.square(ours[:, None] - exact).sum(axis=-1)
    to_others = (distances + 9 * np.eye(len(names))).min(axis=1)
    assert (distances.diagonal() < to_others / 5).all()


@pytest.mark.parametrize("shape", [(480, 640), (1080, 1920), (1500, 333), (161, 161), (90, 700)])
@pytest.mark.parametrize("region", [(0, 0, 1, 1), (0.1, 0.33, 0.9, 0.98)])
def test_an_array_is_sampled_exactly_as_its_image(shape, region):
    array, resizer = (
        rng.integers(256, size=(*shape, 3), dtype=np.uint8),
        Resizer(160, 160, "sampled"),
    )
    pixels = [to_pixels(x, resizer, Framing(region)) for x in (array, Image.fromarray(array))]
    assert pixels[0].shape == (160, 160, 3)
    assert np.array_equal(*pixels)


def test_sampling_is_close_to_averaging():
    photo = Image.fromarray(photos.coffee())
    sampled = to_pixels(photo, Resizer(160, 160, "sampled"), Framing())
    assert np.abs(sampled - np.float32(photo.resize((160, 160), Image.Resampling.BOX))).mean() < 4


def test_a_burst_of_one_photo_accepts_the_object_moved_turned_or_darker(preset):
    photo = Image.fromarray(photos.coffee())

    def frame(image, shift=0):
        view = np.asarray(image)[50 + shift : 350 + shift, 100 + shift : 500 + shift]
        return rng.normal(view, 2).clip(0, 255).astype(np.uint8)

    learner = Learner.create(None, default_extractor(preset))
    result = learner.learn_class([frame(photo) for _ in range(10)], "cup")
    assert any("near-duplicates" in warning for warning in result.warnings)
    same = [
        frame(photo, 20),
        frame(photo.rotate(10)),
        frame(ImageEnhance.Brightness(photo).enhance(0.6)),
    ]
    others = [photos.chelsea(), photos.brick(), np.zeros((9, 9), np.uint8)]
    assert [a.label for a in learner.predict_many(same + others)] == ["cup"] * 3 + [None] * 3


def test_advice_names_a_look_alike_and_is_silent_on_a_good_lesson(preset):
    learner = Learner.create(None, default_extractor(preset))
    for part in ("bolt", "washer"):
        assert learner.learn_class(photographs(part, 20, rng), part).warnings == []
    again = learner.learn_class(photographs("bolt", 20, rng), "another bolt")
    assert [warning.split(":")[0] for warning in again.warnings] == ["looks like 'bolt'"]
    assert "only 2 of" in learner.learn_class(photographs("gear", 2, rng)).warnings[0]


def test_calibrating_on_a_folder_comes_nearer_the_float_network(tmp_path, capsys):
    for part in ("bolt", "gear"):
        (tmp_path / part).mkdir()
        for number, photo in enumerate(photographs(part, 12, rng)):
            photo.save(tmp_path / part / f"{number}.png")
    output = tmp_path / "mine.onnx"
    assert main(["export", "-o", str(output), "--calibrate", str(tmp_path), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    forms = printed["fidelity"]
    assert 0 == forms["float"]["error"] < forms["calibrated"]["error"] < forms["preset"]["error"]
    assert forms["calibrated"]["accuracy"] >= 0.9
    assert Extractor.load(output).identity == printed["identity"] != default_extractor().identity
