"""Random lives of a model, against a plain dictionary of what it should hold."""

import tempfile
from pathlib import Path

import pytest
from helpers import DIM, cluster, probes, taught
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from edge_cl import BudgetExceeded, Conflict, Learner, UnknownLabel, Unsupported
from edge_cl.methods import METHODS
from edge_cl.model.file_format import encode
from edge_cl.model.limits import minimum_budget

KINDS = 6
# Labels of the longest length leave no slack in the budget.
LABEL = st.sampled_from(["a", "é", *(f"{number:064}" for number in range(6))])


class Life(RuleBasedStateMachine):
    def __init__(self, method):
        super().__init__()
        self.folder, self.method = tempfile.TemporaryDirectory(), method
        self.path = Path(self.folder.name, "model.ecl")
        self.room, self.budget = 4, 2 * minimum_budget(METHODS[method].sizing, [DIM], 4)
        self.learner = taught(self.path, 0, method=method, budget=self.budget, max_classes=4)
        self.other = Learner.open(self.path)
        self.classes = {}  # label: (id, kind, images)
        self.ids_given, self.lessons = set(), 0
        self.backup, self.revisions = None, {}

    def teardown(self):
        self.folder.cleanup()

    def refused(self, error, call):
        before = self.path.read_bytes()
        with pytest.raises(error):
            call()
        assert self.path.read_bytes() == before

    @rule(label=LABEL, images=st.sampled_from([1, 2, 9, 70]), replace=st.booleans())
    def learn(self, label, images, replace):
        free = set(range(KINDS + 1)) - {kind for _, kind, _ in self.classes.values()}
        class_id, kind, had = self.classes.get(label, (None, min(free), 0))
        self.lessons += 1
        vectors = cluster(kind, images, seed=self.lessons)

        def call(if_exists="replace" if replace else "add"):
            return self.learner.learn_class(vectors, label, steps=3, if_exists=if_exists)

        if not had and len(self.classes) == self.room:
            return self.refused(BudgetExceeded, call)
        if had and not replace and self.method != "residual":
            return self.refused(Unsupported, call)
        given = call().class_id
        assert given == class_id if had else given not in self.ids_given
        assert call("add").repeated
        self.ids_given.add(given)
        self.classes[label] = given, kind, images + (0 if replace else had)
        return None

    @rule(label=LABEL)
    def forget(self, label):
        if self.classes.pop(label, None):
            self.learner.forget(label)
        else:
            self.refused(UnknownLabel, lambda: self.learner.forget(label))

    @precondition(lambda self: self.classes)
    @rule(new=LABEL)
    def rename(self, new):
        old = next(iter(self.classes))
        if new != old and new in self.classes:
            self.refused(Conflict, lambda: self.learner.rename(old, new))
        else:
            self.learner.rename(old, new)
            self.classes[new] = self.classes.pop(old)

    @rule(room=st.integers(1, KINDS), generosity=st.sampled_from([0.9, 1, 1.2, 2, 30]))
    def resize(self, room, generosity):
        budget = int(generosity * minimum_budget(METHODS[self.method].sizing, [DIM], room))
        possible = generosity >= 1 and room >= len(self.classes)
        try:
            self.learner.resize(budget, room)
        except BudgetExceeded:  # Coupling classes cannot shrink.
            assert not possible or (self.classes and self.method != "residual")
        else:
            assert possible
            self.room, self.budget = room, budget

    @precondition(lambda self: self.classes and self.method == "residual")
    @rule()
    def learn_unlabeled(self):
        _, kind, _ = next(iter(self.classes.values()))
        self.lessons += 1
        self.learner.learn_unlabeled(cluster(kind, 12, seed=self.lessons))

    @precondition(lambda self: len(self.classes) < self.room)
    @rule()
    def learn_a_mistake_and_undo_it(self):
        given = self.learner.learn_class(cluster(9, 2), "mistake", steps=3).class_id
        assert given not in self.ids_given
        self.ids_given.add(given)
        self.learner.undo()

    @rule()
    def restore_the_backup_and_make_another(self):
        now = self.path.read_bytes(), dict(self.classes), self.room, self.budget
        data, classes, self.room, self.budget = self.backup or now
        self.classes, self.backup = dict(classes), now
        self.learner.restore(data)

    @precondition(lambda self: self.classes)
    @rule()
    def reopen(self):
        expected = self.learner.predict_many(probes())
        self.learner = Learner.open(self.path)
        assert self.learner.predict_many(probes()) == expected

    @rule()
    def hand_over_to_a_learner_that_missed_all_this(self):
        self.learner, self.other = self.other, self.learner
        self.learner.snapshot()

    @invariant()
    def the_file_is_the_model_and_keeps_its_budget(self):
        report, data = self.learner.memory_report(), self.path.read_bytes()
        assert encode(self.learner._store.model) == data
        assert self.revisions.setdefault(report.revision, data) == data
        assert report.file_bytes == len(data) <= report.budget_bytes == self.budget
        assert report.classes_left == self.room - len(self.classes)
        assert list(self.path.parent.iterdir()) == [self.path]

    @invariant()
    def every_class_is_there_and_is_recognised(self):
        found = {c.label: (c.class_id, c.images) for c in self.learner.memory_report().classes}
        assert found == {label: (each[0], each[2]) for label, each in self.classes.items()}
        for label, (_, kind, _) in self.classes.items():
            assert self.learner.predict(cluster(kind, 1, noise=0)[0]).nearest == label


@pytest.mark.parametrize("method", METHODS)
def test_any_sequence_of_changes(method):
    effort = settings(max_examples=60 if method == "residual" else 15, stateful_step_count=30)
    run_state_machine_as_test(lambda: Life(method), settings=effort)
