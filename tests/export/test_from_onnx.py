"""Extractors from other people's ONNX files."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from helpers import picture_folders, pictures
from onnx import TensorProto, helper
from onnxruntime import quantization

from edge_cl import BadArgument, BadExtractor, BadImage, Extractor, Learner, StorageError
from edge_cl.export import export_extractor, exporting
from edge_cl.export.freezing import frozen
from edge_cl.export.graph import Algebra
from edge_cl.extractors.network import start_session
from edge_cl.flows.features import prepare

rng = np.random.default_rng(0)
MIXING, SCORING = rng.standard_normal((24, 3)), rng.standard_normal((24, 5))
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)
STATED = {"mean": MEAN, "std": STD}
FRAMES = rng.integers(0, 256, (4, 2, 2, 3), np.uint8).repeat(4, 1).repeat(6, 2)  # 12 x 8


def expected(frames=FRAMES, mean=MEAN, std=STD):
    return np.maximum((frames / 255 - mean) / std @ MIXING.T, 0).mean(axis=(1, 2))


def maps(g, x):
    return g.op("Relu", g.op("Conv", x, MIXING[..., None, None]))


def pooled(g, x):
    return g.op("Flatten", g.op("GlobalAveragePool", maps(g, x)))


def classifier(g, x):
    return g.op("Softmax", g.op("Gemm", pooled(g, x), SCORING, np.ones(5)))


@pytest.fixture
def network(tmp_path):
    def write(body=classifier, shape=("n", 3, 8, 12), kind=TensorProto.FLOAT, opset=17, **saving):
        g = Algebra()
        outputs = body(g, "image")
        results = [outputs] if isinstance(outputs, str) else outputs
        given = helper.make_tensor_value_info("image", kind, shape)
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in results]
        g.append_to(graph := helper.make_graph([], "theirs", [given], results))
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8
        )
        onnx.save(model, tmp_path / "theirs.onnx", **saving)
        return tmp_path / "theirs.onnx"

    return write


@pytest.fixture
def output(tmp_path):
    return tmp_path / "ours.onnx"


def features(output, frames=FRAMES):
    onnx.checker.check_model(output, full_check=True)
    return Extractor.load(output).embed(frames)


def gated(g, x):
    """A squeeze-and-excite gate, here always open, pools too."""
    x = maps(g, x)
    gate = g.op("Conv", g.op("GlobalAveragePool", x), np.zeros((24, 24, 1, 1)), np.ones(24))
    hidden = g.op("Conv", g.op("GlobalAveragePool", g.op("Mul", x, gate)), np.ones((9, 24, 1, 1)))
    return g.op("MatMul", g.op("Flatten", hidden), np.ones((9, 5)))


def reshaped(g, x):
    x = g.op("Reshape", g.op("GlobalAveragePool", maps(g, x)), g.whole(4, 24))
    return g.op("Gemm", x, SCORING)


def last(g, x):
    return g.op("Transpose", x, perm=[0, 3, 1, 2])


FORMS = {
    "classifier": {},
    "backbone": {"body": pooled},
    "backbone without pooling": {"body": maps},
    "gates and a hidden layer": {"body": gated},
    "features beside scores": {"body": lambda g, x: [p := pooled(g, x), g.op("Gemm", p, SCORING)]},
    "channels last": {"body": lambda g, x: classifier(g, last(g, x)), "shape": (1, 8, 12, 3)},
    "maps with channels last": {
        "body": lambda g, x: g.op("Transpose", maps(g, last(g, x)), perm=[0, 2, 3, 1]),
        "shape": (1, 8, 12, 3),
    },
    "open shape": {"shape": "nchw"},
    "open shape, channels last": {"body": lambda g, x: pooled(g, last(g, x)), "shape": "nhwc"},
    "fixed batch": {"body": reshaped, "shape": (4, 3, 8, 12)},
    "half floats": {
        "body": lambda g, x: classifier(g, g.op("Cast", x, to=TensorProto.FLOAT)),
        "kind": TensorProto.FLOAT16,
    },
    "old opset": {"opset": 9},
    "weights in a side file": {"save_as_external_data": True, "size_threshold": 0},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_pooled_features_for_the_work_of_one_image(form, network, output):
    done = export_extractor(network(**FORMS[form]), output, size=(12, 8), **STATED)
    np.testing.assert_allclose(features(output), expected(), atol=2e-3)
    assert done.multiply_adds == 8 * 12 * MIXING.size + 24 * 24 * (form.startswith("gates"))
    assert (done.dim, done.file_bytes) == (24, output.stat().st_size)
    assert done.error < 1e-3


def test_the_newest_onnx_is_written_so_that_onnxruntime_1_20_reads_it(network, output):
    model = onnx.load(file := network(opset=23))
    model.ir_version = onnx.IR_VERSION
    onnx.save(model, file)
    export_extractor(file, output, **STATED)
    np.testing.assert_allclose(features(output), expected(), atol=1e-5)
    assert (onnx.load(output).ir_version, onnx.load(output).opset_import[0].version) == (10, 21)

    file = network(lambda g, x: g.op("RMSNormalization", pooled(g, x), np.ones(24)), opset=23)
    with pytest.raises(BadExtractor, match="opset from 13 to 21, not 23"):
        export_extractor(file, output.with_name("other.onnx"), **STATED)


def test_a_batch_size_that_cannot_be_edited_is_filled(network, output):
    def body(g, x):
        return g.op("Concat", pooled(g, x), np.zeros((4, 1)), axis=1)

    done = export_extractor(network(body, (4, 3, 8, 12)), output, **STATED)
    np.testing.assert_allclose(features(output)[:, :24], expected(), atol=1e-5)
    assert done.multiply_adds == 4 * 8 * 12 * MIXING.size


def test_bgr_grey_and_8_bit_inputs(network, tmp_path):
    export_extractor(network(), tmp_path / "bgr.onnx", color_order="bgr", **STATED)
    np.testing.assert_allclose(
        features(tmp_path / "bgr.onnx"), expected(FRAMES[..., ::-1]), atol=1e-5
    )

    grey = network(lambda g, x: pooled(g, g.op("Concat", x, x, x, axis=1)), (1, 1, 8, 12))
    with pytest.raises(BadArgument, match="grey"):
        export_extractor(grey, tmp_path / "grey.onnx", **STATED)
    export_extractor(grey, tmp_path / "grey.onnx", mean=0.5, std=0.5)
    luma = (FRAMES @ [0.299, 0.587, 0.114])[..., None].repeat(3, -1)
    np.testing.assert_allclose(
        features(tmp_path / "grey.onnx"), expected(luma, 0.5, 0.5), atol=1e-5
    )

    raw = network(lambda g, x: pooled(g, g.op("Cast", x, to=1)), kind=TensorProto.UINT8)
    export_extractor(raw, tmp_path / "raw.onnx")
    np.testing.assert_allclose(features(tmp_path / "raw.onnx"), expected(FRAMES, 0, 1 / 255), 1e-4)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantized_classifiers(form, network, output, tmp_path):
    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"image": ((FRAMES / 255 - MEAN) / STD).transpose(0, 3, 1, 2).astype("f")}])

        def get_next(self):
            return next(self.batches, None)

    def body(g, x):  # signed, so that a zero point is not zero
        return g.op("MatMul", g.op("Sub", pooled(g, x), 1.0), SCORING)

    file = tmp_path / "quantized.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(network(body), file, op_types_to_quantize=["MatMul"])
    else:
        # With 8-bit weights the source itself overflows on x86 without VNNI.
        kind = quantization.QuantFormat[form]
        quantization.quantize_static(network(body), file, Reader(), kind, reduce_range=True)
    export_extractor(file, output, **STATED)
    np.testing.assert_allclose(Extractor.load(output).embed(FRAMES), expected() - 1, atol=0.15)


@pytest.mark.parametrize(
    "body",
    [
        lambda g, x: g.op("Softmax", pooled(g, x)),
        lambda g, x: g.op(
            "GlobalAveragePool", g.op("Conv", maps(g, x), SCORING.T[..., None, None])
        ),
        lambda g, x: [classifier(g, x), classifier(g, x)],
        lambda g, x: g.op("Reshape", maps(g, x), g.whole(-1, 24, 96)),
    ],
    ids=["pooled chances", "pooled scores", "two heads", "tokens"],
)
def test_in_doubt_it_lists_layers_that_work(body, network, output, run):
    options = [network(body), "--mean", *MEAN, "--std", *STD]
    _, error = run("export", *options, "-o", output, code=1)
    line = next(
        line for line in run("export", *options, "--list-layers")[0].splitlines() if "Relu" in line
    )
    assert line in error
    assert not output.exists()
    run("export", *options, "-o", output, "--layer", line.split("'")[1])
    np.testing.assert_allclose(features(output), expected(), atol=1e-5)


def test_tokens_are_averaged(network, output):
    def body(g, x):
        return g.op("Transpose", g.op("Reshape", maps(g, x), g.whole(-1, 24, 96)), perm=[0, 2, 1])

    file = network(body)
    export_extractor(file, output, layer=onnx.load(file).graph.output[0].name, **STATED)
    np.testing.assert_allclose(features(output), expected(), atol=1e-5)


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ({}, {}, "state mean and std"),
        ({"shape": "nchw"}, STATED, "state size"),
        ({}, STATED | {"size": 16}, r"takes images of \(12, 8\)"),
        ({}, {"mean": 127.5, "std": 127.5}, "divide both by 255"),
        ({}, {"mean": (0, 1), "std": 1}, "one number or three"),
        ({}, {"mean": 0, "std": 0}, "above 0"),
        ({}, STATED | {"layer": "nothing"}, "no layer 'nothing'"),
        ({}, STATED | {"width": 8}, "--images"),
        ({"kind": TensorProto.UINT8}, STATED, "no mean or std"),
        ({"shape": (1, 7)}, STATED, "no batch of colour or grey images"),
        ({"kind": TensorProto.INT64}, STATED, "float or uint8"),
        ({"body": lambda g, x: pooled(g, g.op("Mul", x, 0.0))}, STATED, "same for every image"),
    ],
)
def test_refusals(form, options, message, network, output):
    with pytest.raises((BadArgument, BadExtractor), match=message):
        export_extractor(network(**form), output, **options)
    assert not output.exists()


@pytest.mark.parametrize("content", [None, b"", b"text"])
def test_files_that_are_not_onnx(content, tmp_path, output, run):
    if content is not None:
        (tmp_path / "x.onnx").write_bytes(content)
    assert "x.onnx" in run("export", tmp_path / "x.onnx", "-o", output, code=1)[1]


def test_an_export_that_differs_from_its_source_is_not_written(network, output, monkeypatch):
    right = exporting.as_extractor

    def wrong(survey, layer, preprocessing, **options):
        return right(survey, layer, replace(preprocessing, color_order="bgr"), **options)

    monkeypatch.setattr(exporting, "as_extractor", wrong)
    with pytest.raises(BadExtractor, match="off its source"):
        export_extractor(network(), output, **STATED)
    assert not output.exists()


def test_numbers_as_they_are_pasted(network, output, run):
    run("export", network(), "-o", output, "--mean", "[0.4,", "0.5,", "0.6]", "--std", ".2,.3,.4")
    np.testing.assert_allclose(features(output), expected(), atol=1e-5)


def test_the_source_is_never_overwritten(network):
    before = (file := network()).read_bytes()
    with pytest.raises(StorageError):
        export_extractor(file, file, **STATED)
    assert file.read_bytes() == before


def test_from_the_command_to_a_frozen_model(network, output, tmp_path, path, run):
    text, _ = run("export", network(), "-o", output, "--mean", 0.5, "--std", 0.5, "--size", "12x8")
    assert all(word in text for word in ("24 features", "operations", "latency", "agreement"))
    run("learn", path, picture_folders(tmp_path / "train", ["a", "b"]), "--extractor", output)
    learner, frame = Learner.open(path), pictures(1, 1, seed=5)[0]
    assert learner.predict(frame).nearest == "b"
    pixels = learner.extractor.embed_one(frame).source[None]
    assert start_session(frozen(learner)).run(["nearest"], {"pixels": pixels})[0] == [1]


@pytest.mark.parametrize("method", ["project", "select"])
def test_narrowing_keeps_the_classes_apart(method, tiny, output):
    images = np.concatenate([pictures(kind, 10) for kind in range(6)])
    done = export_extractor(tiny.path, output, images=images, width=12, narrow_by=method)
    learner = Learner.create(None, output)
    for kind in range(6):
        learner.learn_class(pictures(kind, 10), str(kind))
    answers = learner.predict_many(pictures(kind, 1, seed=1)[0] for kind in range(6))
    assert (done.dim, [answer.nearest for answer in answers]) == (12, list("012345"))
    assert (0.9 if method == "project" else 0.3) < done.variance_kept < 1
    if method == "project":  # The learner sees the angles that it would have seen.
        wide = prepare(tiny.embed(images), root=True)
        narrow = prepare(features(output, images), learner.snapshot().root)
        np.testing.assert_allclose(narrow @ narrow.T, wide @ wide.T, atol=0.02)
    export_extractor(output, output.with_name("again.onnx"), images=images, width=6)


@pytest.mark.parametrize(
    ("images", "message"),
    [(pictures(0, 23), "takes 24 images"), ([FRAMES[0]] * 30, "vary in only")],
)
def test_a_projection_needs_enough_different_images(images, message, tiny, output):
    with pytest.raises(BadImage, match=message):
        export_extractor(tiny.path, output, images=images, width=12)
