"""Moving a model to another extractor."""

import numpy as np
import pytest
from helpers import accuracy, picture_folders, pictures, tiny_onnx
from PIL import Image

from edge_cl import (
    BadArgument,
    BadImage,
    BudgetExceeded,
    Conflict,
    Extractor,
    Learner,
    ModelExists,
    StorageError,
    Unsupported,
)
from edge_cl.migration import migrate
from edge_cl.migration.feature_map import FeatureMap

LABELS = ["bolt", "nut", "washer"]
IDS = {"bolt": 40, "nut": 7, "washer": 41}
SETTINGS = {"budget": "64KiB", "max_classes": 9, "region": (0, 0, 0.9, 1)}


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    path = tmp_path_factory.mktemp("other") / "other.onnx"
    path.write_bytes(tiny_onnx(seed=1, side=24).SerializeToString())
    return path


@pytest.fixture
def new(tmp_path):
    (tmp_path / "new").mkdir()
    return tmp_path / "new/model.ecl"


@pytest.fixture
def old(path, tiny):
    learner = Learner.create(path, tiny, **SETTINGS)
    for kind, label in enumerate(LABELS):
        learner.learn_class(pictures(kind, 12), label, class_id=IDS[label])
    learner.learn_class(pictures(5, 2), "gone")
    learner.forget("gone")
    learner.set_id_range(40, 49)
    return learner


def frames(kinds=(0, 1, 2), count=12, seed=1):
    return np.concatenate([pictures(kind, count, seed) for kind in kinds])


def saved(folder, images):
    folder.mkdir()
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{number:03}.png")
    return folder


def assert_succeeds(learner, old):
    was, now = old.memory_report(), learner.memory_report()
    assert (list(learner.class_ids.items()), learner.region) == (list(IDS.items()), old.region)
    assert (now.budget_bytes, now.max_classes, now.revision) == (65536, 9, was.revision + 1)
    assert now.extractor_identity != was.extractor_identity
    with pytest.raises(Conflict, match="retired"):
        learner.lesson("new", class_id=42)
    assert learner.learn_class(pictures(4, 5), "new").class_id == 43
    assert learner.id_range == (40, 49)


def test_with_images_it_is_a_fresh_model_with_the_same_ids(old, path, other, new, tmp_path):
    folder, before = picture_folders(tmp_path / "images", [*LABELS, "zebra"]), path.read_bytes()
    (extractor,) = tmp_path.glob("*.onnx")
    extractor.unlink()  # which is not needed
    result = migrate(path, other, new, images=folder)
    assert [(each.how, each.images) for each in result.classes] == [("images", 6)] * 3
    assert "passing over the images of 'zebra'" in result.warnings[0]
    fresh = Learner.create(None, other, **SETTINGS)
    for label in LABELS:
        fresh.learn_class(folder / label, label, class_id=IDS[label])
    assert Learner.open(new).predict_many(frames()) == fresh.predict_many(frames())
    assert_succeeds(Learner.open(new), old)
    assert path.read_bytes() == before


def test_with_unlabeled_frames_alone(old, path, other, new):
    result = migrate(path, other, new, unlabeled=frames(count=20))
    assert [each.how for each in result.classes] == ["unlabeled"] * 3
    assert (result.agreement, result.warnings) == (1, [])
    learner = Learner.open(new)
    answers = learner.predict_many(frames(count=30, seed=2))
    assert [answer.nearest for answer in answers] == np.repeat(LABELS, 30).tolist()
    assert np.mean([answer.label is not None for answer in answers]) > 0.85
    assert not any(answer.label for answer in learner.predict_many(frames((6, 7, 8), 3)))
    report = [each.memory_report().classes for each in (learner, old)]
    assert [each.images for each in report[0]] == [each.images for each in report[1]]
    assert_succeeds(learner, old)


def test_devices_that_migrated_apart_still_know_what_they_share(old, path, other, new):
    migrate(path, other, new, unlabeled=frames())
    old.learn_class(pictures(0, 4, seed=3), "bolt")
    migrate(path, other, second := new.with_name("second.ecl"), unlabeled=frames(seed=4))
    learner = Learner.open(new)
    assert learner.merge(second, on_conflict="combine") == ["bolt"]
    assert learner.snapshot().get("bolt").images == old.snapshot().get("bolt").images


def test_the_command_says_how_each_class_came_over(run, old, path, other, new, tmp_path):
    images = picture_folders(tmp_path / "images", ["bolt"])
    unlabeled = saved(tmp_path / "frames", frames((0, 1)))
    (unlabeled / "broken.png").write_bytes(b"?")
    options = "--images", images, "--unlabeled", unlabeled
    out, error = run("migrate", path, "--to", other, "-o", new, *options)
    bolt, nut, washer, _ = out.splitlines()
    assert bolt.startswith("bolt (id 40): taught again from 6 images")
    assert nut.startswith("nut (id 7): carried over")
    assert washer == "washer (id 41): carried over; 0 of the unlabeled frames showed it"
    assert "broken.png" in error and "few frames or none showed 'washer'" in error
    assert Learner.open(new).predict(pictures(2, 1, seed=5)[0]).nearest == "washer"


def test_no_class_is_dropped_unasked(old, path, other, new):
    images = {"bolt": pictures(0, 6), "nut": pictures(1, 6)}
    with pytest.raises(BadArgument, match="no images of 'washer'"):
        migrate(path, other, new, images=images)
    assert not list(new.parent.iterdir())
    assert migrate(path, other, new, images=images, without="washer").classes[2].how == "left out"
    with pytest.raises(Conflict, match="retired"):
        Learner.open(new).lesson("new", class_id=41)


def test_refusals_write_nothing(old, path, other, new, tiny, tmp_path):
    Learner.create(coupled := tmp_path / "c.ecl", tiny, method="independent_coupling").learn_class(
        pictures(0, 5), "a", steps=1
    )
    usual = {"model": path, "to": other, "output": new, "unlabeled": frames()}
    for error, words, changes in (
        (ModelExists, "already exists", {"output": path}),
        (StorageError, "folder is missing", {"output": tmp_path / "absent/new.ecl"}),
        (BadArgument, "none of default, camera", {"to": "kamera"}),
        (BadImage, "at least 20 unlabeled frames", {"unlabeled": frames(count=2)}),
        (BadImage, "no class folders", {"images": new.parent}),
        (BudgetExceeded, "need a budget", {"budget": 600}),
        (Unsupported, "feature vectors", {"to": Extractor.vectors(8)}),
        (Unsupported, "need their images", {"model": coupled}),
    ):
        with pytest.raises(error, match=words):
            migrate(**usual | changes)
    assert not list(new.parent.iterdir())


def test_the_errors_of_a_group_are_those_of_a_map_fitted_without_it():
    x, noise = np.random.default_rng(0).standard_normal((2, 200, 30), np.float32)
    y, held = x @ noise[:30] + noise, np.arange(200) < 10
    errors = FeatureMap(x, y).errors(np.arange(200) // 10)[held]
    np.testing.assert_allclose(errors, y[held] - FeatureMap(x[~held], y[~held])(x[held]), atol=0.3)


@pytest.mark.parametrize(("name", "step"), [("grocery", 6), ("eth80", 5)])
def test_from_fast_to_the_default_on_real_photos(data, fast, path, new, name, step):
    """A part of what `python -m benchmarks.fleet` measures."""
    old, lessons = Learner.create(path, fast), sorted((data / name / "train").iterdir())[::step]
    for folder in lessons:
        old.learn_class(folder, folder.name)
    migrate(path, "default", new, unlabeled=[f for each in lessons for f in sorted(each.iterdir())])
    tests = [file for label in old.labels for file in (data / name / "test" / label).iterdir()]
    truth, learner = [file.parent.name for file in tests], Learner.open(new)
    assert learner.class_ids == old.class_ids
    assert accuracy(learner, tests, truth) >= accuracy(old, tests, truth) - 3
    unrelated = sorted((data / "flowers/test/roses").iterdir())[:10]
    assert sum(answer.label is not None for answer in learner.predict_many(unrelated)) <= 1
