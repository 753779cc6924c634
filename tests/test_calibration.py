"""The limits: under corrections, under pools, and from field images."""

import numpy as np
import pytest
from helpers import cluster, picture_folders, taught

from edge_cl import BadArgument, BadImage, Learner, NoClasses, ReadOnly

DIM = 128


def field(kind, count, seed, noise=0.25):
    """More varied than the lessons were."""
    return cluster(kind, count, seed, DIM, noise)


def of_all(count, seed, **more):
    return {f"c{kind}": field(kind, count, seed, **more) for kind in range(6)}


def accepted(learner, images):
    x = np.vstack(list(images.values())) if isinstance(images, dict) else images
    return np.mean([answer.label is not None for answer in learner.predict_many(x)])


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.94, 0.99])
def test_after_calibrating_accept_rate_holds_in_the_field(path, rate):
    learner, unseen = taught(path, 6, dim=DIM), of_all(100, 2)
    before = learner.snapshot().classes
    result = learner.calibrate(of_all(120, 1))
    assert result.images == 720
    assert result.accepted_before < 0.5
    assert learner.snapshot().classes == before
    assert accepted(Learner.open(path, accept_rate=rate), unseen) == pytest.approx(rate, abs=0.06)


def test_it_survives_later_lessons_and_still_rejects_other_things():
    learner = taught(classes=6, dim=DIM)
    result = learner.calibrate(of_all(20, 1) | {"other": field(50, 20, 1)})
    assert (result.untaught_images, result.rejected_after) == (20, 1)
    learner.learn_class(cluster(7, 20, dim=DIM), "c7")
    assert accepted(learner, of_all(50, 2)) > 0.88
    assert accepted(learner, field(51, 50, 2)) == 0


def test_it_fits_the_confidence_and_takes_no_bytes():
    learner, noisy = taught(classes=6, dim=DIM), {"noise": 5}
    size = learner.memory_report().file_bytes
    learner.calibrate(of_all(50, 1, **noisy))
    answers = learner.predict_many(np.vstack(list(of_all(100, 2, **noisy).values())))
    right = np.mean([answer.nearest == f"c{at // 100}" for at, answer in enumerate(answers)])
    assert 0.3 < right < 0.9
    assert np.mean([answer.confidence for answer in answers]) == pytest.approx(right, abs=0.07)
    assert learner.memory_report().file_bytes == size


def test_calibrating_twice_on_the_same_images_changes_nothing(path):
    learner = taught(path, 6, dim=DIM)
    learner.calibrate(of_all(5, 1))
    before = path.read_bytes()
    learner.calibrate(of_all(5, 1))
    assert path.read_bytes() == before


def test_bad_calls_are_refused_and_change_nothing(path):
    learner, x = taught(path, dim=DIM), field(0, 20, 1)
    before = path.read_bytes()
    for images, error, words in (
        ({"c0": x[:9]}, BadArgument, "at least 10"),
        ({"C0": x}, BadArgument, "labels must match"),
        ({}, BadArgument, "at least 10"),
        (x, BadArgument, "by label"),
        ({"c0": x, "c1": []}, BadImage, "'c1'"),
        ({"c0": x[:, :5]}, BadImage, "5"),
    ):
        with pytest.raises(error, match=words):
            learner.calibrate(images)
    with pytest.raises(ReadOnly):
        Learner.open(path, read_only=True).calibrate({"c0": x})
    with pytest.raises(NoClasses):
        taught(classes=0, dim=DIM).calibrate({"c0": x})
    assert path.read_bytes() == before


def test_from_the_command_line(run, tiny, path, tmp_path):
    run("learn", path, picture_folders(tmp_path / "a", ["a", "b"]), "--extractor", tiny.path)
    folder = picture_folders(tmp_path / "field", ["a", "b", "other"], count=10, seed=1)
    (result,), _ = run("calibrate", path, folder, "--json")
    assert (result["images"], result["untaught_images"]) == (20, 10)
    assert result["accepted_after"] >= 0.9
    assert Learner.open(path).snapshot().calibration.field_sharpness


def test_a_year_of_corrections_does_not_open_a_class_to_everything():
    learner = taught(classes=3, dim=DIM)
    calibration, warnings = learner.snapshot().calibration, []
    for seed in range(1, 700):
        kind = seed % 3
        if learner.predict(x := field(kind, 1, seed)[0]).label != f"c{kind}":
            warnings += learner.learn_class([x], f"c{kind}").warnings
    assert 0.85 < accepted(learner, np.vstack([field(kind, 200, 0) for kind in range(3)])) < 0.995
    assert accepted(learner, (2 * field(0, 100, 0) + field(9, 100, 0)) / 3) < 0.1
    assert learner.snapshot().calibration == calibration
    assert not warnings


def test_single_images_do_not_widen_the_limits_of_a_full_model():
    learner = taught(classes=10, images=30, dim=DIM, budget="5KiB", max_classes=10)

    def limits():
        return np.array([record.distances[0].mean for record in learner.snapshot().classes])

    def add(seeds):
        for seed in seeds:
            for kind in range(10):
                learner.learn_class(cluster(kind, 1, seed, DIM), f"c{kind}")

    add([1, 2])  # By now every class has been packed.
    before = limits()
    add(range(3, 23))
    assert np.exp(limits() - before).mean() < 1.1


def test_a_pool_can_be_used_again_after_a_class_is_replaced():
    learner, pool = taught(images=5), cluster(0, 60, seed=1)
    learner.learn_unlabeled(pool)
    assert learner.learn_unlabeled(pool).repeated
    learner.learn_class(cluster(0, 5, seed=2), "c0", if_exists="replace")
    assert learner.learn_unlabeled(pool).used > 30


def test_learning_a_similar_class_does_not_get_a_known_one_rejected():
    learner, x = taught(classes=1, images=40, dim=DIM), cluster(0, 300, 5, DIM)
    before = accepted(learner, x)
    learner.learn_class(cluster(0, 40, 1, DIM) + 0.1 * cluster(1, 1, dim=DIM), "similar")
    assert accepted(learner, x) > before - 0.06
