"""Going back: `undo` and `restore`. Neither frees an id or repeats a revision."""

import pytest
from helpers import cluster, probes, taught

from edge_cl import Conflict, Learner, ReadOnly, UnknownLabel


def merge(learner, path):
    taught(path.with_name("other.ecl"), classes=4)
    learner.merge(path.with_name("other.ecl"))


def restore(learner, path):
    taught(path.with_name("other.ecl"), classes=2)
    learner.restore(path.with_name("other.ecl").read_bytes())


CHANGES = {
    "learned 'new' (9 images)": lambda learner, _: learner.learn_class(cluster(5, 9), "new"),
    "taught 'c0' again (now 29 images)": lambda learner, _: learner.learn_class(
        cluster(1, 9), "c0"
    ),
    "taught 'c0' again (now 9 images)": lambda learner, _: learner.learn_class(
        cluster(5, 9), "c0", if_exists="replace"
    ),
    "refined the classes": lambda learner, _: learner.learn_unlabeled(cluster(0, 30, seed=1)),
    "calibrated the model": lambda learner, _: learner.calibrate({"c0": cluster(0, 30, seed=1)}),
    "set the ids to 5 to 9": lambda learner, _: learner.set_id_range(5, 9),
    "forgot 'c1'": lambda learner, _: learner.forget("c1"),
    "renamed 'c1' to 'nut'": lambda learner, _: learner.rename("c1", "nut"),
    "resized to 2048 bytes and 4 classes": lambda learner, _: learner.resize(2048, 4),
    "learned 'c3' (20 images)": merge,
    "forgot 'c2'": restore,
}


def answers(learner):
    return [(answer, answer.top()) for answer in learner.predict_many(probes(6))]


@pytest.mark.parametrize("words", CHANGES)
def test_undo_brings_back_the_very_same_answers(path, words):
    learner = taught(path)
    before = answers(learner), learner.class_ids
    CHANGES[words](learner, path)
    assert learner.undo() == words
    for each in (learner, Learner.open(path)):
        assert (answers(each), each.class_ids) == before
        assert each.memory_report().revision == 5


def test_an_undone_lesson_can_be_taught_again_but_not_under_its_id():
    learner = taught()
    for label in ("c0", "new"):
        learner.learn_class(cluster(5, 9), label)
        learner.undo()
    with pytest.raises(Conflict, match="retired"):
        learner.lesson("new", class_id=3)
    assert not learner.learn_class(cluster(5, 9), "c0").repeated
    assert learner.learn_class(cluster(5, 9), "new").class_id == 4


def test_a_second_undo_is_not_a_redo(path):
    learner = taught(path)
    learner.undo()
    for each in (learner, Learner.open(path)):
        with pytest.raises(Conflict, match="nothing to undo"):
            each.undo()
    assert Learner.open(path).labels == ["c0", "c1"]


def test_calls_that_changed_nothing_do_not_count():
    learner = taught()
    assert learner.learn_class(cluster(0, 20), "c0").repeated
    with pytest.raises(UnknownLabel):
        learner.forget("nobody")
    assert learner.undo() == "learned 'c2' (20 images)"


def test_undo_refuses_after_someone_elses_change(path):
    learner = taught(path)
    Learner.open(path).rename("c0", "theirs")
    before = path.read_bytes()
    with pytest.raises(Conflict, match="someone else"):
        learner.undo()
    with pytest.raises(ReadOnly):
        Learner.open(path, read_only=True).undo()
    assert path.read_bytes() == before


def test_undo_keeps_what_others_did_before(path):
    learner = taught(path)
    Learner.open(path).rename("c0", "theirs")
    learner.forget("c1")
    learner.undo()
    assert Learner.open(path).labels == ["theirs", "c1", "c2"]


@pytest.mark.parametrize("way", ["restore", "upload"])
def test_a_backup_brings_back_no_id_and_no_revision(bench, path, tmp_path, way):
    learner = taught(path)
    learner.save_copy(backup := tmp_path / "backup.ecl")
    assert learner.learn_class(cluster(3, 9), "cup").class_id == 3
    if way == "restore":
        learner.restore(backup.read_bytes())
    else:
        bench.serve(path).client().upload(backup)
    learner = Learner.open(path)
    assert answers(learner) == answers(Learner.open(backup))
    assert learner.memory_report().revision == 5
    with pytest.raises(Conflict, match="retired"):
        learner.lesson("cow", class_id=3)
    assert learner.learn_class(cluster(4, 9), "cow").class_id == 4


def test_restoring_what_is_there_changes_nothing(path):
    learner = taught(path)
    learner.restore(before := path.read_bytes())
    assert path.read_bytes() == before


def test_undo_over_the_serial_link(bench, path):
    taught(path)
    client = bench.serve(path).client()
    client.learn_class(cluster(5, 9), "mistake")
    assert client.undo() == "learned 'mistake' (9 images)"
    assert Learner.open(path).labels == ["c0", "c1", "c2"]
    with pytest.raises(Conflict, match="nothing to undo"):
        client.undo()
    client.forget("c0")
    Learner.open(path).forget("c1")
    with pytest.raises(Conflict, match="someone else"):
        client.undo()


@pytest.mark.parametrize("way", ["undo", "upload"])
def test_going_back_is_confirmed_by_a_server_that_died_before_its_reply(bench, path, way):
    taught(path).save_copy(backup := path.with_name("backup.ecl"))
    client = bench.serve(path).client()
    client.learn_class(cluster(5, 9), "mistake")
    before = path.read_bytes()
    bench.restart_instead_of_reply(
        lambda: path.read_bytes() != before, lambda: Learner.open(path).rename("c0", "later")
    )
    client.undo() if way == "undo" else client.upload(backup)
    assert client.labels == ["later", "c1", "c2"]
