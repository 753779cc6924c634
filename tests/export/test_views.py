"""Views of other networks, and what the options of `export` do to an extractor with views."""

import numpy as np
import onnx
import pytest
from helpers import picture_folders, pictures
from onnx import TensorProto, helper
from onnxruntime import quantization

from edge_cl import BadExtractor, Extractor
from edge_cl.export import export_extractor
from edge_cl.export.graph import Algebra, as_model
from edge_cl.export.sources.maps import find_maps
from edge_cl.export.sources.survey import survey
from edge_cl.export.views import views_of

SIZE, STATED = (96, 64), {"mean": 0.5, "std": 0.5}
WIDTHS = {"meaning": 30, "layout": 800, "texture": 30, "colour": 216}


def weights(*shape):
    return np.random.default_rng(shape).standard_normal(shape) / np.sqrt(np.prod(shape[1:]))


def convolutional(g, x):
    """Four stages, each of a halving and a block with a shortcut."""
    x, stages = g.op("Conv", x, weights(30, 3, 2, 2), strides=[2, 2]), []
    for _ in range(4):
        x = g.op("Conv", x, weights(30, 30, 2, 2), strides=[2, 2])
        stages.append(x := g.op("Relu", g.op("Add", x, g.op("Conv", x, weights(30, 30, 1, 1)))))
    return g.op("Flatten", g.op("GlobalAveragePool", x)), stages[1:]


def transformer(g, x):
    """Patches behind a class token, through eight blocks and one that mixes them."""
    x = g.op("Conv", x, weights(30, 3, 16, 16), strides=[16, 16])
    x = g.op("Transpose", g.op("Reshape", x, g.whole(0, 30, -1)), perm=[0, 2, 1])
    x, blocks = g.op("Concat", np.ones((1, 1, 30)), x, axis=1), []
    for _ in range(8):
        blocks.append(x := g.op("Add", x, g.op("Tanh", g.op("MatMul", x, weights(30, 30)))))
    blocks.append(x := g.op("Add", x, g.op("MatMul", np.full((25, 25), 1 / 25), x)))
    return g.op("Gather", x, g.constant(0, np.int64), axis=1), blocks


def network(folder, body, batch=1):
    g = Algebra()
    output, maps = body(g, "image")
    given = helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, *SIZE[::-1]])
    result = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
    g.append_to(graph := helper.make_graph([], "theirs", [given], [result]))
    onnx.save(as_model(graph), folder / "theirs.onnx")
    return folder / "theirs.onnx", output, maps


def views(path, images):
    widths = views_of(onnx.load(path))
    parts = np.split(Extractor.load(path).embed(images), np.cumsum([*widths.values()]), axis=1)
    return dict(zip(widths, parts, strict=False))


def frame(left, colour):
    pixels = np.full((64, 96, 3), 128, np.uint8)
    pixels[:32, left : left + 32] = colour
    return pixels


FRAMES = [frame(0, (250, 0, 0)), frame(64, (250, 0, 0)), frame(0, (0, 0, 250))]


def test_the_maps_are_the_ends_of_the_last_three_stages(tmp_path):
    file, output, stages = network(tmp_path, convolutional)
    found = find_maps(survey(onnx.load(file), SIZE), output)
    assert [m[:3] for m in found] == list(zip(stages, (8, 4, 2), (12, 6, 3), strict=True))


def test_a_transformers_maps_are_spread_over_its_depth(tmp_path):
    file, output, blocks = network(tmp_path, transformer)
    found = find_maps(survey(onnx.load(file), SIZE), output)
    assert [(m.name, m.height, m.width) for m in found] == [(blocks[n], 4, 6) for n in (0, 4, 8)]


@pytest.mark.parametrize("body", [convolutional, transformer])
def test_layout_sees_a_move_and_colour_a_repainting(body, tmp_path, run):
    file, *_ = network(tmp_path, body)
    output = tmp_path / "ours.onnx"
    (done,), _ = run("export", file, "-o", output, "--views", "--mean=.5", "--std=.5", "--json")
    assert (done["views"], done["preprocessing"]["resample"]) == (WIDTHS, "area")
    onnx.checker.check_model(output, full_check=True)
    found = views(output, FRAMES)
    for view in found.values():
        np.testing.assert_allclose(np.linalg.norm(view, axis=1), 1, atol=1e-4)
    assert found["layout"][0] @ found["layout"][1] < 0.3
    assert found["colour"][0] @ found["colour"][1] > 0.99 > found["colour"][0] @ found["colour"][2]

    export_extractor(file, tmp_path / "plain.onnx", **STATED)
    plain = Extractor.load(tmp_path / "plain.onnx").embed(FRAMES)
    plain = np.sqrt(plain) if body is convolutional else plain  # Only rectified ones get a root.
    plain /= np.linalg.norm(plain, axis=1, keepdims=True)
    np.testing.assert_allclose(found["meaning"], plain, atol=1e-4)


@pytest.mark.parametrize("form", ["fixed batch", "QDQ", "QOperator", "exported already"])
def test_every_form_of_a_network_gives_the_same_views(form, tmp_path):
    class Reader(quantization.CalibrationDataReader):
        batches = (
            {"image": (x[None] / 127.5 - 1).transpose(0, 3, 1, 2).astype("f")} for x in FRAMES
        )

        def get_next(self):
            return next(self.batches, None)

    file, *_ = network(tmp_path, convolutional)
    export_extractor(file, tmp_path / "float.onnx", views=True, **STATED)
    other, stated = tmp_path / "other.onnx", STATED
    if form == "fixed batch":
        other, *_ = network(tmp_path, convolutional, batch=3)
    elif form == "exported already":
        export_extractor(file, other, **STATED)
        stated = {}
    else:
        quantization.quantize_static(file, other, Reader(), quantization.QuantFormat[form])
    export_extractor(other, tmp_path / "ours.onnx", views=True, **stated)
    ours, exact = (views(tmp_path / name, FRAMES) for name in ("ours.onnx", "float.onnx"))
    for name in WIDTHS:
        assert np.vecdot(ours[name], exact[name]).min() > 0.98


def test_a_network_without_maps_is_refused(tmp_path):
    def body(g, x):
        return g.op("MatMul", g.op("Flatten", x), weights(3 * 96 * 64, 4)), []

    file, output, _ = network(tmp_path, body)
    with pytest.raises(BadExtractor, match="made from feature maps"):
        export_extractor(file, tmp_path / "ours.onnx", layer=output, views=True, **STATED)


@pytest.mark.parametrize("method", ["project", "select"])
def test_narrowing_keeps_the_views_apart(method, tmp_path):
    images = np.concatenate([pictures(kind, 4) for kind in range(20)])
    wide, narrow = tmp_path / "wide.onnx", tmp_path / "narrow.onnx"
    export_extractor(network(tmp_path, convolutional)[0], wide, views=True, **STATED)
    done = export_extractor(wide, narrow, images=images, width=40, narrow_by=method)
    assert done.views == dict.fromkeys(WIDTHS, 10)
    before, after = views(wide, images), views(narrow, images)
    for name in WIDTHS:  # Each is a linear function of itself alone.
        basis = np.linalg.svd(before[name], full_matrices=False)[0]
        np.testing.assert_allclose(basis @ (basis.T @ after[name]), after[name], atol=1e-4)
    colours = views(narrow, FRAMES)["colour"]
    np.testing.assert_allclose(colours[0], colours[1], atol=0.03)


def test_the_camera_preset_keeps_its_views_unless_a_layer_is_named(tmp_path, run):
    def export(name, *options):
        return run("export", "camera", "-o", tmp_path / name, *options, "--json")[0][0]

    preset = export("preset.onnx")
    assert export("same.onnx", "--views")["identity"] == preset["identity"]
    assert export("other.onnx", "--resample", "bicubic")["views"] == preset["views"] != {}
    calibrated = export("mine.onnx", "--calibrate", picture_folders(tmp_path / "train", "ab"))
    assert calibrated["views"] == preset["views"]
    errors = {name: form["error"] for name, form in calibrated["fidelity"].items()}
    assert 0 == errors["float"] < errors["calibrated"] < errors["preset"]
    *_, meaning, _ = run("export", "camera", "--list-layers")[0].splitlines()
    plain = export("plain.onnx", "--layer", meaning.split("'")[1])
    assert (plain["dim"], plain["views"]) == (preset["views"]["meaning"], {})


@pytest.mark.parametrize(
    ("words", "message"), [("accurate", "8-bit presets"), ("camera --width 9", "no other option")]
)
def test_what_cannot_be_calibrated(words, message, tmp_path, run):
    arguments = *words.split(), "-o", tmp_path / "x.onnx", "--calibrate", tmp_path
    assert message in run("export", *arguments, code=2)[1]
