"""`keep_images`: lesson images as class folders, and the log of changes."""

import errno
import io
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from helpers import cluster, picture_folders, pictures, taught
from PIL import Image

from edge_cl import BadArgument, BadImage, Learner, StorageError
from edge_cl.cli.learn import class_folders


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "kept"


@pytest.fixture
def learner(path, tiny, kept):
    return Learner.create(path, tiny, keep_images=kept)


def counts(kept):
    """Also checks that no image lies hidden."""
    found = {label: len(files) for label, files in class_folders(kept).items()}
    assert sum(found.values()) == len(list(kept.glob("*/*.*g")))
    return found


def logged(kept):
    return [json.loads(line) for line in (kept / "changes.jsonl").read_text().splitlines()]


def size_of(kept):
    return sum(file.stat().st_size for file in kept.rglob("*") if file.is_file())


def noise(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 32, 32, 3), "u1")


def test_by_default_nothing_is_kept(path, tiny):
    Learner.create(path, tiny, copy_extractor=False).learn_class(pictures(0, 5), "a")
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("region", [None, (0.25, 0, 1, 0.5)])
def test_the_kept_images_are_the_lesson(tmp_path, tiny, kept, region):
    learner = Learner.create(None, tiny, color_order="bgr", region=region, keep_images=kept)
    array, picture, first, second = pictures(0, 4)
    Image.fromarray(first).save(file := tmp_path / "photo.jpeg")
    Image.fromarray(second).save(data := io.BytesIO(), "BMP")
    learner.learn_class([array, Image.fromarray(picture), file, data.getvalue()], "a")
    assert [file.suffix for file in class_folders(kept)["a"]] == [".png", ".png", ".jpg", ".bmp"]
    assert learner.learn_class(kept / "a", "a").repeated
    assert len(class_folders(kept)["a"]) == 4


@pytest.mark.parametrize("region", [None, (0.5, 0, 1, 1)])
def test_a_region_of_one_call_is_kept_where_the_model_looks(tiny, kept, region):
    learner = Learner.create(None, tiny, region=region, keep_images=kept)
    frames = np.concatenate([pictures(0, 8), pictures(1, 8)], axis=2)
    learner.learn_class(frames, "left", region=(0, 0, 0.5, 1))
    learner.learn_class(frames, "right", region=(0.5, 0, 1, 1))
    for label in learner.labels:
        assert {answer.nearest for answer in learner.predict_many(kept / label)} == {label}


def test_any_label_comes_back_and_stays_inside_the_folder(run, learner, kept, tmp_path, tiny):
    labels = ["in/out", "in%2Fout", "..", "../up", ".hid", "lost+found", "changes.jsonl", " é? "]
    for kind, label in enumerate(labels):
        learner.learn_class(pictures(kind, 2), label)
    assert counts(kept) == dict.fromkeys(labels, 2)
    assert not (tmp_path / "up").exists()
    run("learn", tmp_path / "again.ecl", kept, "--extractor", tiny.path)
    assert sorted(Learner.open(tmp_path / "again.ecl").labels) == sorted(labels)
    for label in labels:
        learner.forget(label)
    assert [file.name for file in kept.iterdir()] == ["changes.jsonl"]


def test_the_images_follow_their_class(learner, kept):
    learner.learn_class(pictures(0, 3), "a")
    with learner.lesson() as lesson:
        lesson.add(pictures(1, 1)[0])
    before = {"a": 3, "class-1": 1}
    for change, after in (
        (lambda: learner.learn_class(pictures(2, 2), "new"), before | {"new": 2}),
        (lambda: learner.learn_class(pictures(0, 2, 1), "a"), before | {"a": 5}),
        (lambda: learner.rename("a", "b/c"), {"b/c": 3, "class-1": 1}),
    ):
        change()
        assert counts(kept) == after
        learner.undo()
        assert counts(kept) == before
    learner.learn_class(pictures(3, 2), "a", if_exists="replace")
    assert len(class_folders(kept)["a"]) == 2
    learner.undo()
    assert counts(kept) == before
    learner.learn_class(pictures(3, 2), "a", if_exists="replace")
    learner.forget("a")
    assert counts(kept) == {"class-1": 1}


def test_what_was_not_learned_is_not_kept(learner, kept):
    with learner.lesson("aborted") as lesson:
        lesson.extend(pictures(0, 3))
        lesson.abort()
    with learner.lesson("a") as lesson:
        with pytest.raises(BadImage):
            lesson.extend([*pictures(0, 2), b"no image", *pictures(0, 3, seed=1)])
        lesson.add(pictures(0, 1, seed=2)[0])
    assert counts(kept) == {"a": 3}
    assert learner.learn_class(kept / "a", "a").repeated


def test_a_frame_that_the_lesson_left_out_is_not_kept(learner, kept):
    result = learner.learn_class([*pictures(0, 8), np.zeros((48, 64, 3), "u1")], "a")
    assert 8 in result.left_out and not any("not kept" in each for each in result.warnings)
    assert counts(kept) == {"a": 9 - len(result.left_out)}


def test_what_a_crash_left_is_cleared_but_not_an_open_lesson(learner, kept):
    lesson = learner.lesson("slow")
    lesson.extend(pictures(0, 2))
    shutil.copytree(next(kept.glob(".lesson-*")), kept / ".lesson-crashed")
    learner.learn_class(pictures(1, 3), "quick")
    lesson.commit()
    assert counts(kept) == {"slow": 2, "quick": 3}


def test_the_users_own_photos_are_never_removed(path, tiny, kept):
    picture_folders(kept, ["a"], count=2)
    learner = Learner.create(path, tiny, keep_images=kept, keep_limit="16KiB")
    for seed in range(2):
        learner.learn_class(noise(9, seed), "a")
    learner.forget("a")
    assert sorted(file.name for file in (kept / "a").iterdir()) == ["0.png", "1.png"]


def test_the_limit_holds_at_every_moment_and_is_shared_evenly(path, tiny, kept):
    learner, sizes = Learner.create(path, tiny, keep_images=kept, keep_limit="64KiB"), []
    for seed, label in enumerate("abc"):
        result = learner.learn_class(
            noise(30, seed), label, progress=lambda _: sizes.append(size_of(kept))
        )
        assert any("not kept: the limit" in warning for warning in result.warnings)
    assert any("older images left" in warning for warning in result.warnings)
    assert 56_000 < max(*sizes, size_of(kept)) <= 65_536
    assert all(5 <= count <= 7 for count in counts(kept).values())


def test_the_log(learner, kept):
    learner.learn_class(pictures(0, 3), "a")
    learner.rename("a", "é")
    with (kept / "changes.jsonl").open("a") as file:
        file.write('{"cut short')
    learner.undo()
    learner.forget("a")
    assert [(e["revision"], e["what"], e["details"]) for e in logged(kept)] == [
        (1, "learn", "learned 'a' (3 images)"),
        (2, "rename", "renamed 'a' to 'é'"),
        (3, "undo", "renamed 'é' to 'a'"),
        (4, "forget", "forgot 'a'"),
    ]
    assert datetime.fromisoformat(logged(kept)[0]["time"]) <= datetime.now(UTC)


def test_the_log_keeps_its_newest_lines_within_the_limit(kept):
    learner = taught(classes=1, keep_images=kept, keep_limit="16KiB")
    for number in range(40):
        learner.rename(f"c{number}", f"c{number + 1}")
        assert size_of(kept) <= 1024
    learner.learn_class(cluster(1, 5), "vectors")
    revisions = [entry["revision"] for entry in logged(kept)]
    assert revisions == list(range(revisions[0], 43)) and len(revisions) > 3


@pytest.mark.parametrize("trouble", ["full", "nearly full", "gone"])
def test_a_full_disk_is_reported_and_the_lesson_is_learned(
    learner, path, kept, monkeypatch, caplog, trouble
):
    def open_unless_kept(file, mode="r", *rest, real=Path.open, **options):
        if file.is_relative_to(kept) and "r" not in mode:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(file, mode, *rest, **options)

    if trouble == "full":
        monkeypatch.setattr(Path, "open", open_unless_kept)
    elif trouble == "nearly full":  # What is left is for the model's next save.
        usage = shutil.disk_usage(kept)._replace(free=2**20)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    else:
        kept.rmdir()
    result = learner.learn_class(pictures(0, 6), "a")
    assert any("6 images were learned but not kept" in warning for warning in result.warnings)
    assert Learner.open(path).predict(pictures(0, 1)[0]).nearest == "a"
    caplog.clear()
    learner.forget("a")
    assert ("not up to date" in caplog.text) == (trouble != "nearly full")


def test_bad_settings_make_no_model(path, tiny, kept):
    with pytest.raises(BadArgument, match="keep_limit"):
        Learner.create(path, tiny, keep_images=kept, keep_limit=256)
    kept.touch()
    with pytest.raises(StorageError, match="cannot keep images"):
        Learner.create(path, tiny, keep_images=kept)
    assert not path.exists()


def test_from_the_command_line(run, path, tiny, kept, tmp_path):
    train = picture_folders(tmp_path / "train", ["a", "b"])
    run("learn", path, train, "--extractor", tiny.path, "--keep-images", kept)
    run("evaluate", path, kept)
    run("forget", path, "a", "--keep-images", kept)
    assert counts(kept) == {"b": 6}
