import pytest
from helpers import picture_folders
from PIL import Image

from edge_cl import Extractor, Learner
from edge_cl.cli.common import image_size


@pytest.fixture
def train(tmp_path):
    return picture_folders(tmp_path / "train", ["bolt", "nut", "écrou à oreilles"])


@pytest.fixture
def learned(run, path, train, tiny):
    run("learn", path, train, "--extractor", tiny.path, "--budget", "64KiB", "--max-classes", 4)
    return path


def test_learn_predict_report(run, learned, train):
    answers, _ = run("predict", learned, train, "--json")
    assert len(answers) == 18
    assert all(f"/{answer['label']}/" in answer["image"] for answer in answers)
    assert all(answer["label"] == answer["nearest"] for answer in answers)
    assert ": bolt (" in run("predict", learned, train / "bolt/0.png")[0]
    (report,), _ = run("report", learned, "--json")
    assert (report["file_bytes"], report["classes_left"]) == (learned.stat().st_size, 1)
    assert "65,536 B" in run("report", learned)[0]


def test_one_class_by_label(run, learned, train):
    (result,), _ = run("learn", learned, train / "nut", "--label", "nut 2", "--json")
    assert (result["label"], result["class_id"], result["images"]) == ("nut 2", 3, 6)
    assert "--label" in run("learn", learned, train / "nut", code=1)[1]


def test_learning_again_changes_nothing(run, learned, train):
    before = learned.read_bytes()
    results, _ = run("learn", learned, train, "--budget", "65536", "--json")
    assert [result["repeated"] for result in results] == [True] * 3
    assert learned.read_bytes() == before


def test_a_damaged_image_is_named_and_only_its_class_is_left_out(run, path, train, tiny):
    (train / "nut/3.png").write_bytes((train / "nut/3.png").read_bytes()[:60])
    out, err = run("learn", path, train, "--extractor", tiny.path, code=1)
    assert "nut/3.png" in err
    assert "not learned: 'nut'" in err
    assert "learned bolt" in out
    assert Learner.open(path).labels == ["bolt", "écrou à oreilles"]
    answers, err = run("predict", path, train / "nut", "--json", code=1)
    assert (len(answers), "nut/3.png" in err) == (5, True)


def test_an_unreadable_image_does_not_make_predict_read_the_others_again(
    run, learned, train, monkeypatch
):
    (train / "nut/3.png").write_bytes(b"torn")
    opened, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *a, **k: opened.append(a) or open_image(*a, **k))
    answers, _ = run("predict", learned, train, "--json", code=1)
    assert (len(answers), len(opened)) == (17, 18)


@pytest.mark.parametrize(
    ("text", "size"), [("224", (224, 224)), ("320x240", (320, 240)), ("8 × 6", (8, 6))]
)
def test_image_sizes(text, size):
    assert image_size(text) == size


@pytest.mark.parametrize("text", ["", "0x4", "4x", "-4", "1x2x3", "99999x99999"])
def test_a_bad_image_size_is_wrong_usage(run, text):
    for command in (["freeze", "m.ecl", "--frame"], ["export", "--size"]):
        with pytest.raises(SystemExit, match="2"):
            run(*command, text, "-o", "x.onnx")


def test_a_model_or_a_label_may_have_any_name(run, learned, monkeypatch):
    monkeypatch.chdir(learned.parent)
    learned.rename("the served model")
    run("rename", "the served model", "--", "nut", "--port")
    assert "1\t--port\n" in run("labels", "the served model")[0]


def test_too_many_classes_are_refused_before_any_work(run, path, train, tiny):
    _, err = run("learn", path, train, "--extractor", tiny.path, "--max-classes", 2, code=3)
    assert "--max-classes" in err
    assert not path.exists()


def test_settings_of_an_existing_model_are_not_silently_ignored(run, learned, train):
    assert "exists with budget 65536" in run("learn", learned, train, "--budget", "1MiB", code=2)[1]


def test_missing_things_are_named(run, path, train, tmp_path):
    assert "no model at" in run("predict", path, train, code=1)[1]
    assert "absent" in run("learn", path, tmp_path / "absent", code=1)[1]
    assert "absent" in run("learn", path, tmp_path / "absent", "--label", "a", code=1)[1]
    assert "not an edge-cl model" in run("report", train / "bolt/0.png", code=1)[1]
    assert not path.exists()


def test_export_writes_the_default_extractor_and_overwrites_nothing_else(run, tmp_path):
    (result,), _ = run("export", "default", "-o", tmp_path / "x.onnx", "--json")
    assert Extractor.load(tmp_path / "x.onnx").identity == result["identity"]
    assert "published identity" in run("export", "fast", "-o", tmp_path / "fast.onnx")[0]
    (tmp_path / "mine.onnx").write_bytes(b"mine")
    run("export", "default", "-o", tmp_path / "mine.onnx", code=1)
    assert (tmp_path / "mine.onnx").read_bytes() == b"mine"


def test_demo(run):
    (result,), _ = run("demo", "--json")
    assert result["rendered"]
    assert min(result["accuracy"], result["accepted"], result["untaught_rejected"]) >= 0.9
