"""Predicting while another thread learns."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import cluster, probes, taught
from threadpoolctl import threadpool_info

from edge_cl.methods.residual.budget import ResidualSizing


def test_predict_answers_from_the_last_commit_while_a_lesson_is_fitted(path, monkeypatch):
    learner, x = taught(path, classes=2), probes(3)
    before, limits = learner.predict_many(x), threadpool_info()
    fitting, go_on, compact = threading.Event(), threading.Event(), ResidualSizing.compact

    def held_up(*arguments):
        fitting.set()
        assert go_on.wait(60)
        return compact(*arguments)

    monkeypatch.setattr(ResidualSizing, "compact", held_up)
    with ThreadPoolExecutor() as pool:
        lesson = pool.submit(learner.learn_class, cluster(2, 20), "c2")
        assert fitting.wait(60)
        during, labels = learner.predict_many(x), learner.labels
        go_on.set()
        lesson.result()
    assert (during, labels) == (before, ["c0", "c1"])
    assert learner.predict(x[-1]).nearest == "c2"
    assert threadpool_info() == limits


def test_progress_counts_images_and_can_cancel(path):
    learner, counts = taught(path), []
    before = path.read_bytes()

    def progress(count):
        counts.append(count)
        if count == 4:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        learner.learn_class(cluster(5, 20), "new", progress=progress)
    assert (counts, path.read_bytes(), len(learner.labels)) == ([1, 2, 3, 4], before, 3)
