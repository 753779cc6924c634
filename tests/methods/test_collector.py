"""Careless lessons: blank frames, strays and copies."""

import numpy as np
import pytest
from helpers import cluster, picture_folders, pictures, taught
from PIL import Image

from edge_cl import Extractor, Learner
from edge_cl.methods.training_set import twin_groups

rng = np.random.default_rng(0)
SHAPE = pictures(0, 1).shape[1:]


def plain(level, count, noise=2):
    return list(rng.normal(level, noise, (count, *SHAPE)).clip(0, 255).astype(np.uint8))


def accepted(learner, images):
    return np.mean([answer.label is not None for answer in learner.predict_many(images)])


@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_frames_are_left_out_and_named(tiny, level):
    learner, good = Learner.create(None, tiny), list(pictures(0, 20))
    result = learner.learn_class([*plain(level, 3), *good[:9], *plain(level, 1), *good[9:]], "a")
    assert (result.images, result.left_out) == (24, [0, 1, 2, 12])
    assert "0, 1, 2, 12" in result.warnings[0]
    assert learner.memory_report().classes[0].images == 20
    assert accepted(learner, plain(level, 5)) == 0


@pytest.mark.parametrize("count", [1, 8, 100])
def test_a_plain_scene_can_be_a_class(tiny, count):
    learner = Learner.create(None, tiny)
    learner.learn_class(pictures(0, 20), "part")
    assert learner.learn_class(plain(40, count), "empty").left_out == []
    assert [answer.label for answer in learner.predict_many(plain(40, 5))] == ["empty"] * 5


@pytest.mark.parametrize("count", [20, 100, 900])
def test_strays_are_left_out_of_a_lesson_of_any_length(count):
    x, places = cluster(0, count, dim=256), [1, count // 2]
    x[places] = [cluster(kind, 1, dim=256)[0] for kind in (5, 6)]
    learner = taught(classes=0, dim=256)
    assert learner.learn_class(x, "a").left_out == places
    assert accepted(learner, np.vstack([cluster(kind, 5, 1, 256) for kind in range(5, 15)])) == 0


@pytest.mark.parametrize("dim", [4, 32, 256])
def test_the_far_images_of_a_clean_lesson_stay(dim):
    learner = taught(classes=0, dim=dim)
    results = [learner.learn_class(cluster(kind, 30, dim=dim)) for kind in range(20)]
    assert sum(len(result.left_out) for result in results) <= 3  # of 600


@pytest.mark.parametrize("nights", [10, 15])
def test_a_class_with_two_looks_keeps_both(nights):
    learner = taught(classes=0, dim=256)
    lesson = np.vstack([cluster(0, 30 - nights, dim=256), cluster(1, nights, dim=256)])
    assert learner.learn_class(lesson, "door").left_out == []
    assert accepted(learner, cluster(0, 50, 1, 256)) > 0.8
    assert accepted(learner, cluster(1, 50, 1, 256)) > 0.5
    assert accepted(learner, cluster(2, 50, 1, 256)) == 0


def test_twins_share_a_group_in_any_order():
    x = rng.standard_normal((10, 512)).astype(np.float32)
    order = rng.permutation(30) % 10
    groups = twin_groups(x[order] + 0.05 * rng.standard_normal((30, 512), np.float32))
    np.testing.assert_array_equal(groups[:, None] == groups, order[:, None] == order)


def test_copies_and_a_grown_folder_do_not_narrow_a_class():
    x, unseen = cluster(0, 23, dim=256), cluster(0, 300, 1, 256)
    clean, copied, grown = (taught(classes=0, dim=256) for _ in range(3))
    clean.learn_class(x[:20], "a")
    copied.learn_class(np.vstack([x[:20], x[:20]]), "a")
    for count in range(20, 24):
        grown.learn_class(x[:count], "a")
    assert min(accepted(copied, unseen), accepted(grown, unseen)) > accepted(clean, unseen) - 0.05


def test_one_more_image_runs_the_network_once():
    seen = []

    def network(pixels):
        seen.append(pixels)
        return pixels[::8, ::8].ravel()

    learner = Learner.create(None, Extractor.from_function(network, size=32, id="grid"))
    learner.learn_class(pictures(0, 10), "a")
    assert len(seen) > 10  # altered copies too
    seen.clear()
    learner.learn_class(pictures(0, 11)[10:], "a")
    assert len(seen) == 1
    assert learner.memory_report().classes[0].images == 11


def test_the_command_names_the_files_that_it_left_out(run, tiny, path, tmp_path):
    folder = picture_folders(tmp_path / "parts", ["a"], count=9)
    Image.fromarray(plain(0, 1)[0]).save(black := folder / "a/4b.png")
    (result,), _ = run("learn", path, folder, "--extractor", tiny.path, "--json")
    assert result["left_out_files"] == [str(black)]
