import json
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import DIM, cluster, picture_folders, pictures, taught, tiny_onnx
from PIL import Image

from edge_cl import BadArgument, Extractor, Learner, NoClasses
from edge_cl.export import freezing
from edge_cl.export.freezing import frozen
from edge_cl.export.frozen_framing import resized
from edge_cl.export.graph import Algebra, as_model
from edge_cl.inputs.resizing import RESAMPLINGS, Resizer
from edge_cl.methods import METHODS
from edge_cl.methods.residual import score
from edge_cl.model.limits import minimum_budget


def answers_of(data, inputs):
    model = onnx.load_from_string(data)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(data)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {session.get_inputs()[0].name: inputs}), strict=True))


def assert_agrees(learner, inputs, frame=None):
    found, expected = answers_of(frozen(learner, frame), inputs), learner.predict_many(inputs)
    assert [learner.labels[at] for at in found["nearest"]] == [p.nearest for p in expected]
    assert list(found["class_id"]) == [-1 if p.label is None else p.class_id for p in expected]
    assert found["confidence"] == pytest.approx([p.confidence for p in expected], abs=2e-3)
    assert found["novelty"] == pytest.approx([p.novelty for p in expected], rel=2e-3, abs=0.02)
    shares = [[dict(p.top(1000))[label] for label in learner.labels] for p in expected]
    np.testing.assert_allclose(found["probabilities"], shares, rtol=0.01, atol=1e-9)
    return found


def known_and_strange(classes, dim=DIM):
    return np.vstack([cluster(kind, 20, seed=7, dim=dim) for kind in range(classes + 2)])


@pytest.mark.parametrize("dim", [DIM, 33])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_agrees_with_predict(method, dim):
    learner = taught(method=method, dim=dim, budget="32KiB", max_classes=4)
    ids = assert_agrees(learner, known_and_strange(3, dim))["class_id"]
    assert set(ids) == {-1, 0, 1, 2}


@pytest.mark.parametrize("classes", [1, 12])
@pytest.mark.parametrize("spare_bytes", [0, 500, 100_000])
def test_every_size_of_plan_agrees(classes, spare_bytes):
    budget = minimum_budget(METHODS["residual"].sizing, [DIM], classes) + spare_bytes
    learner = taught(classes=classes, budget=budget, max_classes=classes)
    assert_agrees(learner, known_and_strange(classes))


def test_the_shortlist_is_the_same(monkeypatch):
    learner, inputs = taught(classes=20), known_and_strange(20)
    assert_agrees(learner, inputs)
    monkeypatch.setattr(score, "SHORTLIST", score.SHORTLIST + 1)  # in predict alone
    with pytest.raises(AssertionError):
        assert_agrees(learner, inputs)


def test_ids_are_not_positions():
    learner = taught()
    learner.forget("c0")
    learner.learn_class(cluster(0, 20), "last", class_id=4_000_000_000)
    assert set(assert_agrees(learner, known_and_strange(3))["class_id"]) == {-1, 1, 2, 4 * 10**9}


@pytest.mark.parametrize(("accept_rate", "low", "high"), [(0.5, 0.5, 0.9), (1, 0, 0)])
def test_the_accept_rate_is_frozen_too(accept_rate, low, high):
    found = assert_agrees(taught(accept_rate=accept_rate), known_and_strange(3))
    assert low <= np.mean(found["class_id"] < 0) <= high


@pytest.mark.parametrize("shift", [0, 2])
def test_signed_huge_and_tiny_vectors(shift):
    learner = Learner.create(None, Extractor.vectors(DIM))
    for kind in range(3):
        learner.learn_class(cluster(kind, 20) - shift)
    assert learner.snapshot().root == (not shift)
    x = known_and_strange(3) - shift
    assert_agrees(learner, np.vstack([x, x * 1e30, x * 1e-30]))


def test_classes_of_one_vector():
    assert_agrees(taught(images=1), known_and_strange(3))


def test_real_features_of_a_hundred_classes(data):
    stored = np.load(data / "cifar100_resnet34.npz")
    train, labels = stored["train"], stored["train_labels"]
    learner = Learner.create(None, Extractor.vectors(512), budget="256KiB")
    for label in np.unique(labels):
        learner.learn_class(train[labels == label][:20], str(label))
    ids = assert_agrees(learner, stored["test"][::20])["class_id"]
    assert -1 in ids
    assert len(set(ids)) > 90


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_an_extractor_of_another_opset_with_clashing_names(opset, tmp_path):
    model = tiny_onnx()
    model.opset_import[0].version, model.ir_version = opset, 10 if opset > 17 else 7
    renamed = {"pixels": "input", "features": "nearest", "mixed": "x0", "active": "pixels"}
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    model.graph.input[0].name, model.graph.output[0].name = "input", "nearest"
    onnx.save(model, tmp_path / "own.onnx")
    learner = Learner.create(None, tmp_path / "own.onnx")
    for kind in range(3):
        learner.learn_class(pictures(kind, 8))
    assert_agrees(learner, np.vstack([pictures(k, 5, seed=1)[:, 8:40, 16:48] for k in range(5)]))


def test_an_empty_model_is_refused():
    with pytest.raises(NoClasses):
        frozen(taught(classes=0))


@pytest.mark.parametrize("resample", RESAMPLINGS)
def test_the_documented_resizing_is_exact(resample):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/run_frozen.py")
    rng = np.random.default_rng(0)
    for height, width in [
        (20, 20),
        (48, 64),
        (128, 96),
        (97, 301),
        (300, 31),
        *((n, n) for n in range(1, 400, 7)),
    ]:
        frame = Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8))
        for region in [(0, 0, 1, 1), (0.13, 0.2, 0.9, 0.77)]:
            np.testing.assert_array_equal(
                example["pixels_of"](frame, list(region), 24, 32, resample),
                Resizer(24, 32, resample)(frame, region),
            )


@pytest.mark.parametrize("frame", [(640, 480), (1280, 720), (1920, 1080), (333, 1001)])
@pytest.mark.parametrize("region", [(0, 0, 1, 1), (0.2, 0, 0.8, 1), (0.13, 0.2, 0.9, 0.87)])
@pytest.mark.parametrize(
    "resizer", [Resizer(160, 160, "sampled"), Resizer(128, 128, "area"), Resizer(400, 20, "area")]
)
def test_resizing_in_the_graph_is_exact(frame, region, resizer):
    graph, (width, height) = Algebra(), frame
    graph.rename(resized(graph, "frames", frame, region, resizer), "out")
    values = [
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, None)
        for name in ("frames", "out")
    ]
    whole = onnx.helper.make_graph([], "resizing", values[:1], values[1:])
    graph.append_to(whole)
    noise = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), np.uint8)
    session = onnxruntime.InferenceSession(as_model(whole).SerializeToString())
    ((found,),) = session.run(None, {"frames": noise})
    np.testing.assert_array_equal(found, resizer(Image.fromarray(noise[0]), region))


def test_whole_frames_through_the_default_extractor(run, data, path):
    run("learn", path, data / "flowers/test", "--region", 0.2, 0, 0.8, 1)
    photos = sorted((data / "flowers/train").glob("*/*"))[::5]
    frames = np.stack([Image.open(file).convert("RGB").resize((640, 480)) for file in photos])
    assert len(set(assert_agrees(Learner.open(path), frames, (640, 480))["class_id"])) >= 5

    command = "freeze", path, "-o", path.with_suffix(".onnx"), "--frame"
    (result,), _ = run(*command, "640x480", "--check", data / "flowers/train/roses", "--json")
    assert (result["input_shape"], result["region"]) == (["n", 480, 640, 3], [0, 0, 1, 1])
    assert (result["checked"], result["differing"]) == (60, [])


def test_a_sampled_extractor_cannot_enlarge_in_the_graph(fast):
    learner = Learner.create(None, fast, region=(0.2, 0, 0.8, 1))
    learner.learn_class(pictures(0, 2))
    with pytest.raises(BadArgument, match="region is 120x200"):
        frozen(learner, (200, 200))


@pytest.fixture
def train(run, tmp_path, path, tiny):
    folder = picture_folders(tmp_path / "train", ["bolt", 'é "nut"'])
    run("learn", path, folder, "--extractor", tiny.path, "--region", 0.1, 0, 1, 0.9)
    return folder


def test_the_command_writes_labels_and_region(run, path, train):
    output = path.with_suffix(".onnx")
    (result,), _ = run("freeze", path, "-o", output, "--check", train, "--json")
    assert (result["checked"], result["differing"]) == (12, [])
    assert result["input_shape"] == ["n", 32, 32, 3]
    facts = {entry.key: json.loads(entry.value) for entry in onnx.load(output).metadata_props}
    assert facts == {
        "edge_cl.labels": ["bolt", 'é "nut"'],
        "edge_cl.class_ids": [0, 1],
        "edge_cl.region": [0.1, 0, 1, 0.9],
        "edge_cl.revision": 2,
    }
    # The same again is allowed, and the frozen file is not taken for the extractor.
    assert "crop each frame" in run("freeze", path, "-o", output)[0]


def test_check_notices_a_difference(run, path, train, monkeypatch):
    other = Learner.open(path, accept_rate=1e-9)
    monkeypatch.setattr(freezing, "frozen", lambda *_, **__: frozen(other))
    _, err = run("freeze", path, "-o", path.with_suffix(".onnx"), "--check", train, code=1)
    assert "differ on" in err and "bolt/1.png" in err


def test_neither_model_nor_extractor_is_overwritten(run, path, train):
    for file in (path, *path.parent.glob("*.onnx")):
        before = file.read_bytes()
        assert "already exists" in run("freeze", path, "-o", file, code=1)[1]
        assert file.read_bytes() == before


def test_without_onnx_the_extra_is_named(run, path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, freezing.__name__)
    assert "[export]" in run("freeze", path, "-o", "x.onnx", code=1)[1]
