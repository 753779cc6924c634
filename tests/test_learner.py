import shutil

import numpy as np
import pytest
from helpers import DIM, accuracy, cluster, pictures, probes, taught

import edge_cl
from edge_cl import Extractor, Learner


def test_learns_images_and_deploys_by_copying_two_files(tmp_path, tiny):
    (tmp_path / "host").mkdir()
    with Learner.create(tmp_path / "host/parts.ecl", tiny) as learner:
        for kind in range(3):
            learner.learn_class(pictures(kind, 8), f"part {kind}")
        images = [pictures(kind, 1, seed=1)[0] for kind in range(3)]
        expected = learner.predict_many(images)
    assert [p.nearest for p in expected] == ["part 0", "part 1", "part 2"]

    board = shutil.move(tmp_path / "host", tmp_path / "board")
    assert sorted(file.suffix for file in board.iterdir()) == [".ecl", ".onnx"]
    next(board.glob("*.onnx")).rename(board / "any name.onnx")
    with Learner.open(board / "parts.ecl") as learner:
        assert [learner.predict(image) for image in images] == expected


@pytest.mark.parametrize("budget", ["4KiB", "8KiB", "1MiB"])
def test_a_reopened_model_answers_and_goes_on_learning_exactly_as_before(path, budget):
    learner = taught(path, classes=14, budget=budget, max_classes=16)
    learner.save_copy(path.with_name("copy.ecl"))
    reopened = Learner.open(path.with_name("copy.ecl"))
    assert reopened.predict_many(probes(14)) == learner.predict_many(probes(14))
    for each in (learner, reopened):
        each.learn_class(cluster(20, 9), "late")
    assert path.read_bytes() == path.with_name("copy.ecl").read_bytes()


def test_a_lesson_frame_by_frame_equals_learn_class(tiny):
    first, second = Learner.create(None, tiny), Learner.create(None, tiny)
    first.learn_class(pictures(0, 7), "a")
    lesson = second.lesson("a")
    for image in pictures(0, 7):
        lesson.add(image)
        with pytest.raises(edge_cl.BadImage):
            lesson.add(b"not an image")
    assert (lesson.images, second.labels) == (7, [])
    lesson.commit()
    assert first.predict(pictures(0, 1, 5)[0]) == second.predict(pictures(0, 1, 5)[0])


def test_a_lesson_ends_once():
    learner = taught(classes=0)
    with learner.lesson("kept") as lesson:
        lesson.add(cluster(0, 1)[0])
    with pytest.raises(KeyError), learner.lesson("dropped") as failed:
        failed.add(cluster(1, 1)[0])
        raise KeyError
    assert (learner.labels, lesson.result.label) == (["kept"], "kept")
    for ended in (lesson, failed):
        with pytest.raises(edge_cl.Closed):
            ended.commit()


def test_a_camera_may_reuse_its_buffer(tiny):
    frames, buffer = pictures(0, 12), np.empty((48, 64, 3), np.uint8)

    def camera():
        for frame in frames:
            buffer[:] = frame
            yield buffer

    np.testing.assert_array_equal(tiny.embed(camera()), tiny.embed(frames))


def test_the_result_reports_adams_work_and_progress():
    learner, seen = taught(classes=0), []
    result = learner.learn_class(iter(cluster(0, 30)), progress=seen.append)
    assert (result.label, result.class_id, result.images) == ("class-0", 0, 30)
    assert result.loss_after < result.loss_before
    assert seen == list(range(1, 31))
    unfitted = learner.learn_class(cluster(1, 30), steps=0)
    assert unfitted.loss_after == unfitted.loss_before


def test_if_exists():
    learner = taught()

    def images():
        return learner.memory_report().classes[0].images

    assert (learner.learn_class(cluster(0, 5, seed=1), "c0").class_id, images()) == (0, 25)
    with pytest.raises(edge_cl.Conflict, match="already learned"):
        learner.learn_class(cluster(0, 5), "c0", if_exists="error")
    assert learner.learn_class(cluster(7, 9), "c0", if_exists="replace").class_id == 0
    assert images() == 9
    assert accuracy(learner, cluster(7, 10, seed=1), ["c0"] * 10) == 100
    assert not learner.learn_class(cluster(0, 5, seed=1), "c0").repeated


def test_a_repeated_lesson_is_applied_once(path):
    learner = taught(path, classes=20)
    learner.learn_class(cluster(19, 5, seed=1), "c19")
    before = path.read_bytes()
    for kind in (0, 19):
        assert Learner.open(path).learn_class(cluster(kind, 20)[::-1], f"c{kind}").repeated
    assert path.read_bytes() == before


def test_class_ids_can_be_chosen_but_not_shared_or_changed():
    learner = taught(classes=1)
    learner.learn_class(cluster(1, 9), "bin", class_id=40)
    assert learner.learn_class(cluster(2, 9), "next").class_id == 41
    assert learner.predict(cluster(1, 9)[0]).class_id == 40
    for label, class_id in (("other", 40), ("bin", 7)):
        with pytest.raises(edge_cl.Conflict):
            learner.learn_class(cluster(3, 9), label, class_id=class_id)


def test_top_and_among():
    learner, x = taught(classes=20), cluster(3, 1, seed=1)[0]
    prediction = learner.predict(x)
    shares = [share for _, share in prediction.top(99)]
    assert prediction.top(1) == [("c3", prediction.confidence)]
    assert (len(shares), shares) == (20, sorted(shares, reverse=True))
    assert sum(shares) == pytest.approx(1)
    assert {label for label, _ in learner.predict(x, among=["c1", "c2"]).top()} == {"c1", "c2"}
    assert learner.predict(x, among="c11").nearest == "c11"
    with pytest.raises(edge_cl.UnknownLabel, match="'c99'"):
        learner.predict(x, among=["c99"])


def test_a_region_is_saved_and_hides_the_rest_of_the_frame(path, tiny):
    learner = Learner.create(path, tiny, region=(0, 0, 0.4, 1))
    learner.learn_class(pictures(0, 8), "a")
    image = pictures(0, 1, seed=1)[0]
    covered = image.copy()
    covered[:, 32:] = 0
    assert Learner.open(path).predict(covered) == learner.predict(image)


def test_create_never_overwrites(path):
    path.write_bytes(b"precious")
    with pytest.raises(edge_cl.ModelExists):
        Learner.create(path, Extractor.vectors(DIM))
    assert path.read_bytes() == b"precious"


def test_states_in_which_a_call_makes_no_sense(path):
    with pytest.raises(edge_cl.ModelNotFound):
        Learner.open(path)
    with taught(path, classes=0) as learner:
        with pytest.raises(edge_cl.NoClasses):
            learner.predict(probes()[0])
        with pytest.raises(edge_cl.BadImage, match="no images"):
            learner.learn_class([], "a")
    with pytest.raises(edge_cl.Closed):
        learner.learn_class(probes(), "a")
    with pytest.raises(edge_cl.ReadOnly):
        Learner.open(path, read_only=True).learn_class(probes(), "a")


@pytest.mark.parametrize(
    "settings",
    [
        {"budget": "lots"},
        {"budget": "2GiB"},
        {"max_classes": 0},
        {"max_classes": 2.5},
        {"method": "magic"},
        {"region": (0, 0, 640, 480)},
        {"color_order": "yuv"},
        {"accept_rate": 95},
        {"threads": 0},
    ],
)
def test_bad_settings_leave_no_file(tmp_path, tiny, settings):
    with pytest.raises(edge_cl.BadArgument):
        Learner.create(tmp_path / "model.ecl", tiny, **settings)
    assert not list(tmp_path.iterdir())
