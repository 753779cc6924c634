"""Frozen graphs under other runtimes than onnxruntime."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import pictures
from onnxruntime import quantization
from PIL import Image

from benchmarks.frozen import under_onnxruntime, under_opencv, under_openvino
from edge_cl import Extractor, Learner
from edge_cl.demo import photographs
from edge_cl.export import default_extractor, export_extractor
from edge_cl.export.freezing import frozen
from edge_cl.export.portable import without_integers
from edge_cl.export.presets import PRESETS
from edge_cl.methods import METHODS

OUTPUTS = ["class_id", "nearest", "confidence"]
PAGE = (Path(__file__).parents[2] / "docs/freezing.md").read_text()


RUNTIMES = under_onnxruntime, under_openvino, under_opencv


def assert_portable(learner, data, inputs, expected):
    model = onnx.load_from_string(data)
    onnx.checker.check_model(model, full_check=True)
    listed = re.findall(r"`(\w+)`", PAGE.partition("### Operators")[2].split("\n\n")[1])
    assert {node.op_type for node in model.graph.node} <= set(listed)
    readers = {node.op_type for node in model.graph.node if "pixels" in node.input}
    assert readers == {"Cast"}  # TensorRT takes uint8 nowhere else.
    answers = [(-1 if p.label is None else p.class_id, p.nearest) for p in expected]
    for runtime in RUNTIMES:
        run = runtime(data, OUTPUTS)
        found = [[np.ravel(column)[0] for column in run(x[None])] for x in inputs]
        assert [(id, learner.labels[at]) for id, at, _ in found] == answers, runtime
        confidences = [p.confidence for p in expected]
        assert [row[2] for row in found] == pytest.approx(confidences, abs=5e-3), runtime


def taught_parts(preset, method="residual", **settings):
    rng = np.random.default_rng(0)
    learner = Learner.create(
        None, default_extractor(preset), method=method, max_classes=3, **settings
    )
    for part in ("bolt", "gear", "washer"):
        learner.learn_class(photographs(part, 8, rng), part, steps=10)
    parts = (*learner.labels, "plate")
    return learner, [photo for part in parts for photo in photographs(part, 2, rng)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_and_method(preset, method):
    learner, photos = taught_parts(preset, method)
    photos.append(Image.new("RGB", (99, 99), "blue"))
    inputs = [learner.extractor.embed_one(photo).source for photo in photos]
    assert_portable(learner, frozen(learner), inputs, learner.predict_many(photos))


@pytest.mark.parametrize("preset", ["camera", "fast"])
def test_whole_frames(preset):
    learner, photos = taught_parts(preset, region=(0.1, 0, 0.9, 1))
    frames = [np.asarray(photo.resize((1280, 720))) for photo in photos[::2]]
    assert_portable(learner, frozen(learner, (1280, 720)), frames, learner.predict_many(frames))


def test_real_digits_where_one_flipped_rounding_changes_answers(data):
    learner = Learner.create(
        None, default_extractor("fast"), accept_rate=0.5
    )  # many near the limit
    for folder in sorted((data / "meter/train").iterdir()):
        learner.learn_class(sorted(folder.iterdir())[:10], folder.name)
    files = sorted((data / "meter/test").glob("*/*"))
    files = files[:: len(files) // 50]
    inputs = [learner.extractor.embed_one(file).source for file in files]
    expected = learner.predict_many(files)
    assert {p.label is None for p in expected} == {True, False}
    assert_portable(learner, frozen(learner), inputs, expected)


def test_integer_keeps_the_small_graph(path, run):
    learner, photos = taught_parts("fast")
    learner.save_copy(path)
    files = [path.with_name(name) for name in ("float.onnx", "integer.onnx")]
    run("freeze", path, "-o", files[0]), run("freeze", path, "-o", files[1], "--integer")
    assert files[1].stat().st_size < files[0].stat().st_size / 2
    pixels = np.stack([learner.extractor.embed_one(photo).source for photo in photos])
    both = (under_onnxruntime(file.read_bytes(), OUTPUTS)(pixels) for file in files)
    np.testing.assert_allclose(*both, atol=1e-4)


@pytest.mark.parametrize("kind", ["QUInt8", "QInt8"])
def test_a_network_that_another_tool_quantized(kind, tiny, tmp_path):
    """It has real scales and zero points, and an operator that must keep its integers."""
    frames = np.concatenate([pictures(n, 1) for n in range(6)])[:, 8:40, 16:48].copy()

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"pixels": frames}])

        def get_next(self):
            return next(self.batches, None)

    theirs, ours = tmp_path / "theirs.onnx", tmp_path / "ours.onnx"
    form, kind = quantization.QuantFormat.QOperator, quantization.QuantType[kind]
    options = {"activation_type": kind, "per_channel": True, "reduce_range": True}
    quantization.quantize_static(tiny.path, theirs, Reader(), form, **options)
    export_extractor(theirs, ours)
    model = onnx.load(ours)
    assert "QLinearConv" in {node.op_type for node in model.graph.node}
    without_integers(model.graph, "features")
    assert "QLinearConv" not in {node.op_type for node in model.graph.node}
    run = under_onnxruntime(model.SerializeToString(), ["features"])
    found = np.concatenate([run(frame[None])[0] for frame in frames])
    np.testing.assert_allclose(found, Extractor.load(ours).embed(frames), rtol=1e-6)
