"""Forget, rename, merge and resize."""

import json

import numpy as np
import pytest
from helpers import DIM, cluster, probes, taught

from edge_cl import (
    BadArgument,
    BudgetExceeded,
    Conflict,
    Extractor,
    ExtractorMismatch,
    Learner,
    ReadOnly,
    UnknownLabel,
    Unsupported,
)
from edge_cl.cli import main
from edge_cl.methods import METHODS


def nearest(learner, kind):
    return {answer.nearest for answer in learner.predict_many(cluster(kind, 5, seed=9))}


@pytest.fixture
def other(tmp_path):
    """Has c0 and c1 as `taught` makes them, then a class of its own with the id 2."""
    learner = taught(tmp_path / "other.ecl", classes=2)
    learner.learn_class(cluster(7, 20), "theirs")
    return tmp_path / "other.ecl"


@pytest.mark.parametrize("method", METHODS)
def test_forget_frees_bytes_and_a_place_but_not_the_id(path, method):
    learner = taught(path, max_classes=3, method=method)
    size = path.stat().st_size
    learner.forget("c2")
    assert path.stat().st_size < size
    assert Learner.open(path).labels == ["c0", "c1"]
    with pytest.raises(Conflict, match="retired"):
        learner.learn_class(cluster(5, 20), "new", class_id=2)
    assert learner.learn_class(cluster(2, 20), "c2").class_id == 3
    assert [nearest(learner, kind) for kind in range(3)] == [{"c0"}, {"c1"}, {"c2"}]


@pytest.mark.parametrize("method", METHODS)
def test_nothing_of_the_last_forgotten_class_remains(path, method):
    empty = taught(classes=0, method=method).memory_report().file_bytes
    learner = taught(path, classes=1, method=method)
    learner.forget("c0")
    assert Learner.open(path).memory_report().file_bytes == empty


def test_ids_stay_retired_after_much_forgetting():
    learner = taught(classes=1)
    for _ in range(19):
        learner.learn_class(cluster(1, 3), "passing")
        learner.forget("passing")
    for class_id in range(1, 20):
        with pytest.raises(Conflict, match="retired"):
            learner.lesson("again", class_id=class_id)


def test_learning_and_forgetting_over_and_over_leaves_the_others_alone():
    learner = taught(classes=4)

    x, y = np.vstack([cluster(kind, 60, seed=5) for kind in range(4)]), np.repeat(range(4), 60)
    lasting = learner.snapshot().classes
    for kind in range(10, 40):
        learner.learn_class(cluster(kind, 20, noise=1), "passing")
        learner.forget("passing")
        answers = learner.predict_many(x)
        assert [answer.nearest for answer in answers] == [f"c{number}" for number in y]
        assert np.mean([answer.label is not None for answer in answers]) > 0.8
    assert learner.snapshot().classes == lasting


def test_the_shared_layer_is_made_anew_when_most_classes_are_forgotten():
    learner = taught(classes=9, dim=256)
    before = learner.memory_report().shared_bytes
    for kind in range(2, 9):
        learner.forget(f"c{kind}")
    assert learner.memory_report().shared_bytes < 0.6 * before


def test_rename_keeps_the_id_and_the_answers(path):
    learner = taught(path)
    before = learner.predict(probes()[0])
    learner.rename("c0", "bolt")
    after = Learner.open(path).predict(probes()[0])
    assert (after.label, after.class_id, after.confidence) == ("bolt", 0, before.confidence)
    with pytest.raises(Conflict):
        learner.rename("bolt", "c1")
    with pytest.raises(UnknownLabel):
        learner.rename("c0", "nut")


def test_the_longest_labels_fit_a_full_budget(path):
    learner = taught(path, classes=6, max_classes=6, budget=2500)
    for label in learner.labels:
        learner.rename(label, label.ljust(64, "x"))
        assert path.stat().st_size <= 2500


def test_a_read_only_model_cannot_be_edited(path, other):
    taught(path)
    learner = Learner.open(path, read_only=True)
    for edit, arguments in {
        learner.forget: ["c0"],
        learner.rename: ["c0", "x"],
        learner.merge: [other],
        learner.resize: ["2MiB"],
    }.items():
        with pytest.raises(ReadOnly):
            edit(*arguments)


def test_merge_copies_what_is_new_once(path, other):
    learner = taught(path, classes=2)
    assert learner.merge(other) == ["theirs"]
    assert (learner.class_ids["theirs"], nearest(learner, 7)) == (2, {"theirs"})
    merged = path.read_bytes()
    assert learner.merge(other) == []
    assert path.read_bytes() == merged


@pytest.mark.parametrize(
    ("on_conflict", "ids"),
    [
        ("keep", {"c2": 2}),
        ("replace", {"c2": 2, "theirs": 3}),
        ("renumber", {"c2": 2, "theirs": 3}),
    ],
)
def test_a_clash_of_ids_needs_a_decision(path, other, on_conflict, ids):
    learner = taught(path)
    before = path.read_bytes()
    with pytest.raises(Conflict, match="id 2 of 'theirs' belongs to 'c2'"):
        learner.merge(other)
    assert path.read_bytes() == before
    for _ in range(2):
        learner.merge(other, on_conflict=on_conflict)
        assert Learner.open(path).class_ids == {"c0": 0, "c1": 1, **ids}


def test_a_clash_of_labels_needs_a_decision(other):
    learner = taught(classes=2)
    learner.learn_class(cluster(8, 20), "theirs", class_id=40)
    for on_conflict in ("error", "renumber"):
        with pytest.raises(Conflict, match="taught differently"):
            learner.merge(other, "theirs", on_conflict)
    learner.merge(other, "theirs", "replace")
    assert (learner.class_ids["theirs"], nearest(learner, 7)) == (2, {"theirs"})


def test_merge_does_not_bring_back_a_forgotten_id_unasked(other):
    learner = taught()
    learner.forget("c2")
    with pytest.raises(Conflict, match="retired"):
        learner.merge(other)


def test_merge_refusals(other):
    with pytest.raises(ExtractorMismatch):
        Learner.create(None, Extractor.vectors(DIM, "another")).merge(other)
    with pytest.raises(BudgetExceeded):
        taught(classes=2, max_classes=2).merge(other)
    with pytest.raises(UnknownLabel):
        taught(classes=0).merge(other, ["nobody"])
    with pytest.raises(BadArgument):
        taught(classes=0).merge(other, on_conflict="overwrite")


def test_which_coupling_classes_merge(path):
    source = taught(path, method="independent_coupling")
    learner = taught(classes=0, method="independent_coupling")
    learner.merge(path)
    assert learner.predict_many(probes()) == source.predict_many(probes())
    taught(path.with_name("f.ecl"), method="factorized_coupling")
    with pytest.raises(Unsupported):
        taught(classes=0, method="factorized_coupling").merge(path.with_name("f.ecl"))


def test_resize_down_and_up(path):
    learner = taught(path, classes=4, max_classes=4)
    learner.resize("2KiB")
    assert path.stat().st_size <= 2048
    learner.resize("8KiB", max_classes=6)
    for kind in (4, 5):
        learner.learn_class(cluster(kind, 20), f"c{kind}")
    reopened = Learner.open(path)
    assert [a.label for a in reopened.predict_many(probes(6)[::4])] == reopened.labels


@pytest.mark.parametrize("method", METHODS)
def test_a_resize_that_cannot_hold_the_classes_changes_nothing(path, method):
    learner = taught(path, max_classes=3, method=method)
    before = path.read_bytes()
    for too_small in ({"max_classes": 2}, {"budget": 600}):
        with pytest.raises(BudgetExceeded):
            learner.resize(**too_small)
    assert path.read_bytes() == before
    learner.resize("2MiB", 4)
    assert Learner.open(path).memory_report().classes_left == 1


def test_from_the_command_line(path, other, capsys):
    taught(path)
    assert main(["merge", str(path), str(other)]) == 1
    for command, *rest in (
        ["merge", str(other), "--on-conflict", "renumber"],
        ["forget", "c0"],
        ["rename", "c1", "nut"],
        ["resize", "--budget", "16KiB", "--max-classes", "5"],
    ):
        assert main([command, str(path), *rest]) == 0
    capsys.readouterr()
    assert main(["labels", str(path), "--json"]) == 0
    listed = [tuple(json.loads(line).values()) for line in capsys.readouterr().out.splitlines()]
    assert listed == [("nut", 1), ("c2", 2), ("theirs", 3)]
    assert Learner.open(path).memory_report().classes_left == 2
