"""Folders as people keep them, through `edge-cl learn`."""

import json
import os
import shutil
import unicodedata

import pytest
from helpers import picture_folders

from edge_cl import Learner
from edge_cl.cli import main
from edge_cl.inputs.folders import image_files

LABELS = ["bolt", "nut", "washer"]
CLUTTER = [
    *(".DS_Store", "._0.png", "Thumbs.db", "desktop.ini", "notes.txt", "0.xml", "0.json", "README"),
    *("0.png.xmp", "labels.csv", "clip.mp4", "0.png~", ".thumbnails/0.png", "__MACOSX/0.png"),
    *("@eaDir/0.png/thumb.jpg", "lost+found/1.png"),
]


@pytest.fixture
def train(tmp_path):
    return picture_folders(tmp_path / "train", LABELS)


@pytest.fixture
def learn(path, train, tiny, capsys):
    """The number of images of each class that was reported, and standard error."""

    def learn(*options, code=0):
        argv = ["learn", path, train, "--extractor", tiny.path, "--json", *options]
        assert main([*map(str, argv)]) == code
        out, err = capsys.readouterr()
        results = map(json.loads, out.splitlines())
        return {r["label"]: "repeated" if r["repeated"] else r["images"] for r in results}, err

    return learn


def test_clutter_and_empty_folders_are_passed_over(train, learn):
    for folder in (train, train / "bolt", train / "empty"):
        for name in CLUTTER:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("P1 is the first part")
    os.mkfifo(train / "bolt/camera")
    learned, err = learn()
    assert learned == dict.fromkeys(LABELS, 6)
    assert err == f"edge-cl: passing over '{train}/empty': it has no images\n"


def test_images_are_found_under_any_name_and_at_any_depth(train, learn):
    names = [
        "IMG 1.JPG",
        "déjà vu.Png",
        "day 2/left/a.png",
        "frame7",
        "10.15.33",
        "x.png/\udce9.png",
    ]
    for number, name in enumerate(names):
        (train / "nut" / name).parent.mkdir(parents=True, exist_ok=True)
        (train / f"nut/{number}.png").rename(train / "nut" / name)
    assert learn() == (dict.fromkeys(LABELS, 6), "")


def test_links_are_followed_but_not_in_circles_or_up_to_other_classes(tmp_path, train, learn):
    (train / "nut").rename(tmp_path / "elsewhere")
    (train / "nut").symlink_to(tmp_path / "elsewhere")
    (train / "nut/all").symlink_to(train)
    (train / "bolt/up").symlink_to("..")
    (train / "bolt/again").symlink_to(".")
    assert learn()[0] == dict.fromkeys(LABELS, 6)


def test_accents_are_one_label_and_one_order_however_they_are_stored(tmp_path, path, train, learn):
    composed = "écrou"
    decomposed = unicodedata.normalize("NFD", composed)
    (train / "nut").rename(train / decomposed)
    assert list(learn()[0]) == ["bolt", "washer", composed]
    (train / decomposed).rename(train / composed)
    assert learn()[0][composed] == "repeated"
    Learner.open(path).forget(decomposed)
    assert Learner.open(path).labels == ["bolt", "washer"]


SPOILERS = {
    "photo.HEIC": lambda file: file.write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
    "empty.jpg": lambda file: file.touch(),
    "cut.png": lambda file: file.write_bytes(file.with_name("0.png").read_bytes()[:80]),
    "cut": lambda file: file.write_bytes(file.with_name("0.png").read_bytes()[:80]),
    "moved.png": lambda file: file.symlink_to("absent.png"),
    "unplugged drive": lambda file: file.symlink_to("/absent"),
    "loop.png": lambda file: file.symlink_to(file.name),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_an_unreadable_image_is_named_and_its_class_waits_for_the_repair(path, train, learn, name):
    SPOILERS[name](train / "nut" / name)
    learned, err = learn(code=1)
    assert list(learned) == Learner.open(path).labels == ["bolt", "washer"]
    assert f"nut/{name}'" in err
    assert err.endswith("not learned: 'nut'\n")
    (train / "nut" / name).unlink()
    assert learn()[0] == {"bolt": "repeated", "nut": 6, "washer": "repeated"}


def test_images_outside_every_class_are_mentioned(train, learn):
    shutil.copy(train / "nut/0.png", train / "stray.png")
    assert "'stray.png'" in learn()[1]


@pytest.mark.parametrize("name", ["x" * 65, "a\x1b[2Jb", "caf\udce9"])
def test_a_folder_whose_name_is_no_label_is_named_before_any_work(path, train, learn, name):
    (train / "nut").rename(train / name)
    _, err = learn(code=2)
    assert f"rename the folder {str(train / name)!r}" in err
    assert not path.exists()


def test_an_interrupted_run_says_what_is_missing_and_the_next_one_ends_the_job(
    path, learn, monkeypatch
):
    learn()
    undisturbed = path.read_bytes()
    path.unlink()
    learn_class = Learner.learn_class

    def interrupted(self, images, label, **options):
        if label == "nut":
            raise KeyboardInterrupt
        return learn_class(self, images, label, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn_class", interrupted)
        learned, err = learn(code=130)
    assert (learned, "not learned: 'nut', 'washer'" in err) == ({"bolt": 6}, True)
    assert learn()[0] == {"bolt": "repeated", "nut": 6, "washer": 6}
    assert path.read_bytes() == undisturbed


def test_a_lesson_is_known_again_under_other_file_names(train, learn):
    learn()
    for number, file in enumerate(image_files(train)):
        file.rename(file.with_name(f"{99 - number}.png"))
    assert learn()[0] == dict.fromkeys(LABELS, "repeated")


def test_a_class_that_its_method_cannot_add_to_does_not_stop_the_others(train, learn):
    shutil.move(train / "washer", train / ".later")
    learn("--method", "independent_coupling")
    (train / "bolt/0.png").unlink()
    shutil.move(train / ".later", train / "washer")
    learned, err = learn(code=1)
    assert (learned, "--replace" in err) == ({"nut": "repeated", "washer": 6}, True)


def test_two_runs_that_both_find_no_model_share_one(path, learn, monkeypatch):
    create = Learner.create

    def after_a_rival(file, extractor, **settings):
        create(file, extractor).learn_class(b"P5 1 1 255\n\x80", "rival")
        return create(file, extractor, **settings)

    monkeypatch.setattr(Learner, "create", after_a_rival)
    learn()
    assert Learner.open(path).labels == ["rival", *LABELS]
