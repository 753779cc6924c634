"""Default settings, far from the data that they were chosen on."""

import numpy as np
import pytest
from helpers import accuracy, cluster, probes, taught

from edge_cl import Extractor, Learner, NoClasses, Unsupported


def signed(kind, count, dim, seed=0):
    centre = np.random.default_rng(kind).standard_normal(dim)
    return centre + 0.5 * np.random.default_rng([kind, seed]).standard_normal((count, dim))


@pytest.mark.parametrize("dim", [16, 17, 333, 2048])
@pytest.mark.parametrize("images", [1, 2, 5, 60, 1500])
def test_any_width_and_lesson_size_on_signed_features(dim, images):
    learner = Learner.create(None, Extractor.vectors(dim))
    for kind in range(3):
        learner.learn_class(signed(kind, images, dim), str(kind))
    x = np.vstack([signed(kind, 50, dim, seed=1) for kind in range(3)])
    assert accuracy(learner, x, np.repeat(range(3), 50)) >= 95
    assert np.mean([a.label is not None for a in learner.predict_many(x)]) >= (
        0.8 if images > 2 else 0.6
    )
    strangers = np.vstack([signed(kind, 2, dim) for kind in range(10, 40)])
    assert np.mean([a.label is None for a in learner.predict_many(strangers)]) >= 0.5


def test_a_thousand_classes():
    learner = Learner.create(None, Extractor.vectors(48), budget="256KiB", max_classes=1000)
    for kind in range(1000):
        learner.learn_class(signed(kind, 4, 48), str(kind), steps=0)
    x = np.vstack([signed(kind, 1, 48, seed=1) for kind in range(1000)])
    assert accuracy(learner, x, range(1000)) >= 98


def test_a_class_taught_one_vector_at_a_time_is_as_if_taught_at_once():
    at_once, singly = taught(images=40), taught(classes=0)
    for number in range(40):
        for kind in range(3):
            singly.learn_class(cluster(kind, 40)[number], f"c{kind}")
    x = np.vstack([probes(), cluster(8, 12)])
    answers = [[a.label for a in learner.predict_many(x)] for learner in (at_once, singly)]
    assert np.mean(np.equal(*answers)) >= 0.9
    assert answers[1][12:] == [None] * 12


def test_a_burst_added_to_a_class_does_not_shut_out_its_other_images():
    learner, x = taught(images=30), cluster(0, 100, seed=5)
    learner.learn_class(cluster(0, 60, seed=1, noise=0.002), "c0")
    assert np.mean([answer.label == "c0" for answer in learner.predict_many(x)]) >= 0.8


def test_accept_rate_is_the_share_of_genuine_vectors_let_through(path):
    taught(path, classes=1, images=400)
    x = cluster(0, 1000, seed=1)
    for rate in (0.5, 0.9, 1):
        answers = Learner.open(path, accept_rate=rate).predict_many(x)
        assert np.mean([a.label == "c0" for a in answers]) == pytest.approx(rate, abs=0.1)


def test_unlabeled_vectors_move_a_class_towards_them(path):
    learner, x = taught(path, images=3), cluster(0, 50, seed=2)
    before = np.mean([answer.novelty for answer in learner.predict_many(x)])
    result = learner.learn_unlabeled(np.vstack([cluster(kind, 80, seed=1) for kind in range(3)]))
    assert result.images == 240 >= result.used > 120
    assert np.mean([answer.novelty for answer in Learner.open(path).predict_many(x)]) < before


def test_unknown_and_repeated_pools_change_nothing(path):
    learner, pool = taught(path), cluster(0, 30, seed=1)
    learner.learn_unlabeled(pool)
    before = path.read_bytes()
    assert learner.learn_unlabeled(cluster(9, 50)).used == 0
    assert learner.learn_unlabeled(pool).repeated
    assert path.read_bytes() == before


def test_unlabeled_needs_classes_and_the_default_method():
    with pytest.raises(NoClasses):
        taught(classes=0).learn_unlabeled(probes())
    with pytest.raises(Unsupported):
        taught(method="independent_coupling").learn_unlabeled(probes())
