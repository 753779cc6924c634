"""The Python interface as the README and docs of release 0.1.0 show it.

Users' programs are written like this. These tests pass on that release, and must pass unchanged
on every later one. A result may gain fields, so only the presence of the old ones is required.
"""

import json
import threading

import numpy as np
import onnxruntime
import pytest
from documented import CLASS_RATES, EVALUATION, REPORT, assert_evaluation, assert_report
from helpers import cluster, picture_folders, pictures, tiny_onnx
from PIL import Image

import edge_cl
from edge_cl import Extractor, Learner, Prediction
from edge_cl.evaluation import evaluate
from edge_cl.export import default_extractor, export_extractor
from edge_cl.export.freezing import frozen
from edge_cl.firmware_bridge import CAMERA, Client, Format, LessonLost, LinkError, WireImage, serve

BOLT, NUT = pictures(0, 1, seed=9)[0], pictures(1, 1, seed=9)[0]
ERRORS = """BadArgument BadImage BudgetExceeded UnknownLabel Conflict NoClasses BadExtractor
ExtractorMismatch CorruptModel NewerFormat StorageError ModelExists ModelNotFound VolatileStorage
ReadOnly Closed Unsupported"""


@pytest.fixture
def learner(path, tiny):
    learner = Learner.create(path, tiny, budget="256KiB", max_classes=20, accept_rate=1)
    learner.learn_class(pictures(0, 12), label="bolt")
    learner.learn_class(pictures(1, 12), label="nut")
    return learner


def test_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture_folders(tmp_path / "photos", ["bolt"], count=12)
    learner = Learner.create("parts.ecl", default_extractor(), budget="256KiB", max_classes=20)
    learner.learn_class("photos/bolt", label="bolt")
    assert learner.predict("photos/bolt/0.png").label == "bolt"
    assert Learner.open("parts.ecl").labels == ["bolt"]


@pytest.mark.parametrize(("preset", "dim"), [("fast", 1280), ("accurate", 960)])
def test_the_presets(preset, dim):
    assert default_extractor(preset=preset).embed(images=[BOLT]).shape == (1, dim)


@pytest.mark.parametrize("method", ["residual", "independent_coupling", "factorized_coupling"])
def test_creating_and_opening(path, tiny, method):
    options = {"color_order": "bgr", "threads": 1, "accept_rate": 1, "allow_volatile": True}
    settings = {"budget": "1MiB", "max_classes": 100, "method": method, "region": (0, 0, 0.9, 1)}
    with Learner.create(path, extractor=tiny, copy_extractor=False, **settings, **options) as new:
        new.learn_class(pictures(0, 6), "bolt", steps=5)
    assert not list(path.parent.glob("*.onnx"))
    learner = Learner.open(path=path, extractor=tiny, read_only=True, **options)
    assert (learner.predict(BOLT).label, learner.region) == ("bolt", (0, 0, 0.9, 1))
    with pytest.raises(edge_cl.ReadOnly):
        learner.forget("bolt")
    learner.close()
    assert Learner.create(path=None, extractor=tiny).labels == []


def test_learning(learner):
    counts, images = [], pictures(2, 6)
    options = {"class_id": 7, "if_exists": "error", "steps": 5, "progress": counts.append}
    result = learner.learn_class(images=images, label="washer", **options)
    assert (result.label, result.class_id, result.images, counts[-1]) == ("washer", 7, 6, 6)
    assert np.isfinite([result.loss_before, result.loss_after]).all()
    assert all(isinstance(warning, str) for warning in result.warnings)
    assert not result.repeated
    assert learner.learn_class(images, "washer", if_exists="add").repeated
    assert learner.learn_class(pictures(3, 6), "washer", if_exists="replace").class_id == 7
    assert learner.learn_class(pictures(4, 6)).class_id == 8

    result = learner.learn_unlabeled(images=pictures(0, 8, seed=3))
    assert (result.images, result.used, result.repeated) == (8, 8, False)


def test_learning_frame_by_frame(learner):
    with learner.lesson("washer") as lesson:
        for frame in pictures(2, 2):
            lesson.add(frame)
        assert lesson.warnings
    for label, end in (("spring", "commit"), ("clip", "abort")):
        lesson = learner.lesson(label)
        lesson.add(pictures(3, 1)[0])
        getattr(lesson, end)()
    assert learner.labels == ["bolt", "nut", "washer", "spring"]


def test_predicting(learner, tmp_path):
    Image.fromarray(BOLT).save(file := tmp_path / "bolt.png")
    for image in (file, str(file), file.read_bytes(), Image.fromarray(BOLT), BOLT, BOLT / 255):
        answer = learner.predict(image=image)
        assert isinstance(answer, Prediction)
        assert (answer.label, answer.class_id, answer.nearest) == ("bolt", 0, "bolt")
    assert np.isfinite(answer.novelty)
    assert answer.top(k=1) == [("bolt", pytest.approx(answer.confidence))]
    assert learner.predict(BOLT, among=["nut"]).nearest == "nut"
    answers = learner.predict_many(images=[NUT, BOLT], among=["bolt", "nut"])
    assert [answer.label for answer in answers] == ["nut", "bolt"]


def test_the_life_of_a_class(learner, path, tmp_path):
    learner.save_copy(path=(copy := tmp_path / "copy.ecl"))
    for on_conflict in ("error", "keep", "replace", "renumber"):
        learner.merge(path=copy, labels=["bolt"], on_conflict=on_conflict)
    learner.forget(label="bolt")
    learner.rename(old="nut", new="cap")
    learner.resize(budget="128KiB", max_classes=5)
    assert (learner.labels, learner.class_ids) == (["cap"], {"cap": 1})
    assert learner.memory_report().budget_bytes == 128 * 1024

    reader = Learner.open(path)
    learner.restore(data=copy.read_bytes())
    reader.snapshot()
    assert reader.class_ids == {"bolt": 0, "nut": 1}


def test_the_memory_report(learner, path):
    report = learner.memory_report(measure=False)
    assert_report(report.to_dict())
    assert all(hasattr(report, name) for name in REPORT)
    assert report.ram.full_learn_peak_bytes >= report.ram.learn_peak_bytes
    assert f"{path.stat().st_size:,}" in str(report)


def test_errors():
    assert all(issubclass(getattr(edge_cl, name), edge_cl.EdgeCLError) for name in ERRORS.split())
    assert issubclass(LinkError, Exception)
    assert issubclass(LessonLost, Exception)


def test_other_extractors(path, tiny):
    def features(pixels):
        return pixels[::8, ::8].ravel().astype(np.float32)

    own = Extractor.from_function(features, size=(16, 16), id=b"weights", resample="bicubic")
    Learner.create(path, own).learn_class(pictures(0, 6), "bolt")
    assert Learner.open(path, own).predict(BOLT).nearest == "bolt"

    learner = Learner.create(None, Extractor.vectors(dim=32, id="vibration"))
    learner.learn_class(cluster(0, 10), "idle")
    assert learner.predict(cluster(0, 1, seed=1)[0]).nearest == "idle"
    assert Extractor.load(path=tiny.path).embed([BOLT, NUT]).shape == (2, 64)


def test_evaluating(learner, tmp_path):
    folder = picture_folders(tmp_path / "test", ["bolt"])
    result = evaluate(learner, {"bolt": str(folder / "bolt"), "leaves": pictures(5, 3)})
    assert (result.total.accuracy, result.unreadable) == (1, [])
    assert result.folders["leaves"].untaught_rejected == 0  # accept_rate=1 never rejects
    assert all(hasattr(result.total, name) for name in CLASS_RATES)
    assert_evaluation(result.to_dict(), EVALUATION - {"accept_rate", "failures"})


def test_freezing(learner):
    session = onnxruntime.InferenceSession(frozen(learner, frame=None))
    names = ["class_id", "nearest", "confidence", "novelty", "probabilities"]
    pixels = np.asarray(Image.fromarray(NUT).resize((32, 32)))[None]
    class_id, nearest, *_, probabilities = session.run(names, {"pixels": pixels})
    assert (class_id.tolist(), nearest.tolist(), probabilities.shape) == ([1], [1], (1, 2))
    metadata = session.get_modelmeta().custom_metadata_map
    expected = {"labels": ["bolt", "nut"], "class_ids": [0, 1], "region": [0, 0, 1, 1]}
    for key, value in (expected | {"revision": 2}).items():
        assert json.loads(metadata[f"edge_cl.{key}"]) == value


def test_exporting_an_onnx_file(tmp_path):
    (source := tmp_path / "source.onnx").write_bytes(tiny_onnx().SerializeToString())
    images = np.concatenate([pictures(kind, 2) for kind in range(12)])
    options = {"color_order": "rgb", "resample": "bicubic", "layer": "pooled", "images": images}
    export_extractor(source, tmp_path / "x.onnx", width=8, narrow_by="select", **options)
    assert Extractor.load(tmp_path / "x.onnx").embed([BOLT]).shape == (1, 8)


def test_exporting_training_and_adapting_with_pytorch(tmp_path):
    nn = pytest.importorskip("torch", reason="needs the [torch] extra").nn
    from edge_cl.export.training import adapt_extractor, train_extractor

    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)
    files = [tmp_path / f"{name}.onnx" for name in ("exported", "trained", "adapted")]
    export_extractor(nn.Sequential(*layers), str(files[0]), size=16, mean=[0.5] * 3, std=[0.2] * 3)

    folder = picture_folders(tmp_path / "base", ["a", "b"], count=16)
    run = {"epochs": 1, "region": (0, 0, 1, 1), "seed": 1, "bfloat16": False}
    train_extractor(classes=folder, output=files[1], architecture="resnet32", size=8, **run)
    run |= {"distillation": 0.5, "learning_rate": 1e-4}
    adapt_extractor(source=tmp_path / "trained.pt", images=folder, output=files[2], **run)
    assert [Extractor.load(file).embed([BOLT]).shape[1] for file in files] == [8, 64, 64]


def test_the_bridge(learner, bench, tmp_path):
    stop = threading.Event()
    options = {"capture": lambda: NUT, "stop": stop}
    server = threading.Thread(target=serve, args=(learner, bench.line.server_port), kwargs=options)
    server.start()
    bench.callback(server.join)
    bench.callback(stop.set)

    patience = {"timeout_s": 10, "retry_s": 0.3, "busy_timeout_s": 600}
    with Client(bench.line.client_port, baud=921_600, **patience) as board:
        assert board.hello().revision == 2
        board.download(path=(backup := tmp_path / "backup.ecl"))
        assert board.learn_class(pictures(2, 3), label="washer").class_id == 2
        with board.lesson("spring") as lesson:
            lesson.add(pictures(3, 1)[0])
        raw = WireImage(format=Format.RGB888, data=BOLT.tobytes(), width=64, height=48)
        assert [answer.label for answer in board.predict_many([raw, CAMERA])] == ["bolt", "nut"]
        assert len(board.predict(BOLT, among=["bolt", "nut"], top=1).top(5)) == 1
        board.forget("spring")
        board.rename("washer", "ring")
        assert board.class_ids == {"bolt": 0, "nut": 1, "ring": 2}
        assert_report(board.memory_report().to_dict())
        board.upload(path=backup)
        assert (board.labels, board.region) == (["bolt", "nut"], (0, 0, 1, 1))
