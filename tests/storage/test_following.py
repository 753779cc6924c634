"""Readers and copies keep up with what other processes save."""

from itertools import repeat

import pytest
from helpers import cluster, probes, taught

from edge_cl import Learner
from edge_cl.storage import store


@pytest.fixture
def wait(monkeypatch):
    now_s = [store.time.monotonic()]
    monkeypatch.setattr(store.time, "monotonic", lambda: now_s[0])
    return lambda seconds: now_s.insert(0, now_s[0] + seconds)


READS = {
    "predict": lambda reader: [label for label, _ in reader.predict(probes()[0]).top()],
    "predict_many": lambda reader: [label for label, _ in reader.predict_many(probes())[0].top()],
    "labels": lambda reader: reader.labels,
    "class_ids": lambda reader: reader.class_ids,
    "memory_report": lambda reader: [each.label for each in reader.memory_report().classes],
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_reader_follows_within_a_second(path, wait, read):
    writer, reader = taught(path), Learner.open(path, read_only=True)
    assert sorted(read(reader)) == ["c0", "c1", "c2"]
    writer.learn_class(cluster(3, 9), "c3")
    writer.forget("c0")
    wait(0.5)
    assert sorted(read(reader)) == ["c1", "c2", "c3"]


def test_an_endless_stream_follows(path, wait):
    writer, answers = taught(path), Learner.open(path).predict_each(repeat(probes()[0]))
    assert next(answers).nearest == "c0"
    writer.forget("c0")
    wait(0.5)
    assert next(answers).nearest != "c0"


def test_most_frames_do_not_touch_the_file(path, wait, monkeypatch):
    taught(path)
    reader, looks, opened = Learner.open(path), [], store._opened
    monkeypatch.setattr(store, "_opened", lambda p: looks.append(p) or opened(p))
    for _ in range(100):
        reader.predict(probes()[0])
        wait(0.01)
    assert 2 <= len(looks) <= 5


def test_a_reader_decodes_only_what_has_changed(path):
    writer, reader = taught(path), Learner.open(path)
    before = reader.snapshot()
    writer.forget("c0")
    after = reader.snapshot()
    assert after.shared is before.shared
    assert after.get("c1").weights is before.get("c1").weights


def test_a_reader_outlasts_a_file_that_is_being_copied_over(path, wait, caplog):
    taught(other := path.with_name("other.ecl"), classes=4)
    reader = taught(path)
    for data in (b"", other.read_bytes()[:500]):
        path.write_bytes(data)
        for _ in range(3):
            wait(0.5)
            assert reader.predict(probes()[0]).nearest == "c0"
    assert ["still answering from revision 3" in line for line in caplog.messages] == [True] * 2
    path.write_bytes(other.read_bytes())
    wait(0.5)
    assert len(reader.labels) == 4


def test_a_copy_is_current_at_once(path, wait):
    writer, reader = taught(path), Learner.open(path, read_only=True)
    reader.predict(probes()[0])
    writer.forget("c0")
    reader.save_copy(copy := path.with_name("copy.ecl"))
    assert copy.read_bytes() == path.read_bytes()


def test_a_copy_rescues_a_model_whose_file_is_gone(path):
    learner, data = taught(path), path.read_bytes()
    path.unlink()
    learner.save_copy(path)
    assert path.read_bytes() == data
