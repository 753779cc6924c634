"""Lessons with no spread, or an extreme one."""

import numpy as np
import pytest
from helpers import DIM, accuracy, cluster, probes, taught

from edge_cl import Learner
from edge_cl.methods import METHODS

DEGENERATE = {
    "one": cluster(7, 1),
    "identical": cluster(7, 1).repeat(700, axis=0),
    "nearly identical": cluster(7, 30, noise=1e-6),
    "one-hot": np.eye(DIM)[:1].repeat(9, axis=0),
    "opposite": np.vstack([cluster(7, 1), -cluster(7, 1)]),
    "huge": cluster(7, 9) * 1e37,
    "tiny": cluster(7, 9) * 1e-40,
    "one stray among copies": np.vstack([cluster(7, 1).repeat(60, axis=0), cluster(8, 1)]),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("position", [0, 3], ids=["first", "last"])
@pytest.mark.parametrize("name", DEGENERATE)
def test_a_degenerate_lesson_is_learned_and_spoils_no_other_class(path, method, position, name):
    learner = taught(path, 0, method=method, budget="6KiB", max_classes=4)
    lessons = [(cluster(kind, 20), f"c{kind}") for kind in range(3)]
    lessons.insert(position, (DEGENERATE[name], "odd"))
    for vectors, label in lessons:
        learner.learn_class(vectors, label, steps=20)
    learner = Learner.open(path)
    assert accuracy(learner, probes(), [f"c{row // 4}" for row in range(12)]) == 100
    # Two opposite vectors have no mean to be near.
    assert learner.predict(DEGENERATE[name][0]).nearest == "odd" or name == "opposite"


def test_classes_without_any_spread_fill_a_tight_budget(path):
    learner = taught(path, 0, budget="3KiB", max_classes=12)
    vectors, labels = [cluster(k, 1)[0] for k in range(12)], [f"{k:064}" for k in range(12)]
    for vector, label in zip(vectors, labels, strict=True):
        learner.learn_class([vector] * 5, label)
    assert accuracy(Learner.open(path), vectors, labels) == 100


def test_a_class_whose_lessons_differ_vastly_in_spread_can_be_opened_again(path):
    learner = taught(path, classes=0)
    learner.learn_class([*cluster(0, 19, noise=0), *cluster(1, 1)], "a")
    learner.learn_class(cluster(0, 100, noise=1e-3), "a")
    assert Learner.open(path).snapshot() == learner.snapshot()
