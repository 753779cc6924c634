"""Two or more devices that began as copies of one model, and learned on their own."""

import random
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from helpers import DIM, accuracy, cluster, taught

from edge_cl import BadArgument, BudgetExceeded, Conflict, Learner, Unsupported
from edge_cl.methods import METHODS
from edge_cl.model.limits import minimum_budget


class Fleet(list):
    def __init__(self, folder, start, devices):
        self.paths = [folder / f"{number}.ecl" for number in range(devices)]
        for path in self.paths:
            start.save_copy(path)
        super().__init__(map(Learner.open, self.paths))

    def merge(self, into, source, on_conflict="combine", **options):
        return self[into].merge(self.paths[source], on_conflict=on_conflict, **options)

    def files(self):
        return [path.read_bytes() for path in self.paths]

    def mix(self, chance):
        """Merge in random orders until all have heard from all. One more round changes nothing."""
        pairs = list(permutations(range(len(self)), 2))
        for _ in range(2):
            for pair in chance.sample(pairs, len(pairs)):
                self.merge(*pair)
        settled = self.files()
        assert not any(self.merge(*pair) for pair in pairs)
        assert self.files() == settled


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path, taught(classes=2), 3)


@pytest.fixture
def cup_and_cow(fleet):
    assert fleet[0].learn_class(cluster(5, 20), "cup").class_id == 2
    assert fleet[1].learn_class(cluster(6, 20), "cow").class_id == 2
    return fleet


def images(learner):
    return {each.label: each.images for each in learner.memory_report().classes}


def label_of(learner, kind):
    return learner.predict(cluster(kind, 1, noise=0)[0]).label


@pytest.mark.parametrize("on_conflict", ["replace", "renumber", "combine"])
def test_a_class_of_another_label_is_never_removed_or_renumbered(cup_and_cow, on_conflict):
    result = cup_and_cow.merge(0, 1, on_conflict)
    assert (result, result.added, result.renumbered) == (["cow"], ["cow"], {"cow": (2, 3)})
    assert cup_and_cow[0].class_ids == {"c0": 0, "c1": 1, "cup": 2, "cow": 3}
    assert [label_of(cup_and_cow[0], kind) for kind in (5, 6)] == ["cup", "cow"]
    assert cup_and_cow.merge(0, 1, on_conflict) == []


def test_what_is_skipped_is_listed(cup_and_cow):
    result = cup_and_cow.merge(0, 1, "keep")
    assert result == []
    assert result.skipped == {
        "c0": "it is already here",
        "c1": "it is already here",
        "cow": "the id 2 of 'cow' belongs to 'cup' here",
    }


def test_the_default_refuses_and_advises_combine(run, cup_and_cow):
    before = cup_and_cow.files()
    with pytest.raises(Conflict, match=r"belongs to 'cup'.*on_conflict=\"combine\""):
        cup_and_cow[0].merge(cup_and_cow.paths[1])
    assert "--on-conflict combine" in run("merge", *cup_and_cow.paths[:2], code=1)[1]
    assert cup_and_cow.files() == before


def test_the_command_reports_and_can_show_that_first(run, cup_and_cow):
    cup_and_cow[1].learn_class(cluster(0, 9, seed=1), "c0")
    command = "merge", *cup_and_cow.paths[:2], "--on-conflict", "combine"
    before = cup_and_cow.files()
    (planned,), _ = run(*command, "--dry-run", "--json")
    assert (planned["merged"], planned["combined"]) == (["c0", "cow"], ["c0"])
    shown, _ = run(*command, "--dry-run")
    assert cup_and_cow.files() == before
    done, _ = run(*command)
    assert shown.splitlines()[:-1] == done.splitlines()[:-1]
    assert done.splitlines()[:-1] == [
        "added cow",
        "combined c0",
        "renumbered cow: the id 2 is 3 here",
        "skipped c1: it is already here",
    ]
    assert "would merge c0, cow" in shown and "merged c0, cow" in done


def test_a_dry_run_refuses_what_the_merge_would(cup_and_cow):
    cup_and_cow[0].resize(max_classes=3)
    with pytest.raises(BudgetExceeded):
        cup_and_cow.merge(0, 1, dry_run=True)


def test_a_class_that_both_added_to_keeps_both(fleet):
    for device, kind in zip(fleet, (5, 6), strict=False):
        device.learn_class(cluster(kind, 20), "c0")
    assert label_of(fleet[0], 6) is None
    assert fleet.merge(0, 1).combined == ["c0"]
    assert images(fleet[0]) == {"c0": 60, "c1": 20}
    assert [label_of(fleet[0], kind) for kind in (0, 5, 6, 1, 7)] == ["c0"] * 3 + ["c1", None]
    assert fleet[0].learn_class(cluster(6, 20), "c0").repeated


def test_what_both_share_counts_once_in_the_mean(fleet):
    one = taught(classes=2)
    for device, kind in zip(fleet, (5, 6, 7), strict=True):
        for learner in (device, one):
            learner.learn_class(cluster(kind, 20), "c0")
    fleet.mix(random.Random(0))

    def mean(learner):
        model = learner.snapshot()
        return METHODS["residual"].mean_of(model, model.get("c0"))[1]

    moved = np.linalg.norm(mean(one) - mean(taught(classes=2)))
    assert all(np.linalg.norm(mean(device) - mean(one)) < 0.15 * moved for device in fleet)


def test_the_same_last_lesson_does_not_make_copies(fleet):
    for seed, device in enumerate(fleet[:2], 1):
        device.learn_class(cluster(0, 20, seed), "c0")
        device.learn_class(cluster(0, 9, seed=9), "c0")
    with pytest.raises(Conflict, match="taught differently"):
        fleet.merge(0, 1, "error")
    assert fleet.merge(0, 1) == ["c0"]
    assert images(fleet[0])["c0"] == 20 + 20 + 20 + 9


def test_unlabeled_images_do_not_leave_a_copy(fleet):
    fleet[1].learn_unlabeled(cluster(0, 40, seed=1))
    with pytest.raises(Conflict, match="taught differently"):
        fleet.merge(0, 1, "error")
    assert fleet.merge(1, 0) == []
    assert fleet.merge(0, 1) == ["c0"]
    assert fleet.merge(0, 1, "error") == []
    assert images(fleet[0])["c0"] == 20


def test_a_renamed_class_is_not_doubled(fleet):
    fleet[0].rename("c0", "bolt")
    assert fleet.merge(0, 1).skipped["c0"] == "it is already here, as 'bolt'"
    fleet[1].learn_class(cluster(0, 9, seed=1), "c0")
    assert "is 'bolt' here" in fleet.merge(0, 1, "replace").skipped["c0"]
    assert fleet.merge(0, 1).combined == ["bolt"]
    assert images(fleet[0]) == {"bolt": 29, "c1": 20}


@pytest.mark.parametrize("on_conflict", ["replace", "renumber", "combine"])
def test_a_merge_never_revives_a_retired_id(fleet, on_conflict):
    fleet[0].forget("c1")
    assert fleet.merge(0, 1, on_conflict, labels=["c1"]).renumbered == {"c1": (1, 2)}


def test_a_merge_never_loses_a_retired_id(cup_and_cow):
    cup_and_cow[1].forget("cow")
    assert cup_and_cow.merge(2, 1, "error") == []
    with pytest.raises(Conflict, match="retired"):
        cup_and_cow[2].lesson("new", class_id=2)
    assert cup_and_cow[2].learn_class(cluster(7, 9), "new").class_id == 3
    cup_and_cow.merge(0, 1)
    assert cup_and_cow[0].class_ids["cup"] == 2


def test_a_forgotten_class_comes_back_only_with_something_new(cup_and_cow):
    for label in ("c1", "cup"):
        cup_and_cow[0].forget(label)
    result = cup_and_cow.merge(0, 1)
    assert (result.renumbered, "forgotten here" in result.skipped["c1"]) == ({"cow": (2, 3)}, True)
    cup_and_cow.merge(1, 0)
    assert "c1" in cup_and_cow[1].labels
    cup_and_cow[1].learn_class(cluster(1, 9, seed=1), "c1")
    assert cup_and_cow.merge(0, 1).renumbered == {"c1": (1, 4)}


def test_with_ranges_one_id_is_one_class_everywhere(run, fleet):
    for number, path in enumerate(fleet.paths):
        run("ids", path, 1000 * number, 1000 * number + 999)
    for turn in range(2):
        for number, device in enumerate(fleet):
            device.learn_class(cluster(10 + 3 * turn + number, 9), f"{number}-{turn}")
            for _ in range(9):  # which retires many ids, in several runs
                device.learn_class(cluster(9, 1), "mistake")
                device.forget("mistake")
        fleet.mix(random.Random(turn))
    expected = {"0-0": 2, "1-0": 1000, "2-0": 2000, "0-1": 12, "1-1": 1010, "2-1": 2010}
    assert all(device.class_ids == {"c0": 0, "c1": 1} | expected for device in fleet)


def test_a_range_belongs_to_the_device_and_can_run_out(fleet):
    fleet[0].set_id_range(7, 7)
    fleet[1].set_id_range(50, 59)
    fleet[0].restore(fleet.files()[1])
    assert Learner.open(fleet.paths[0]).id_range == (7, 7)
    assert fleet[0].learn_class(cluster(5, 9), "cup").class_id == 7
    with pytest.raises(Conflict, match="another range"):
        fleet[0].lesson("cow")
    with pytest.raises(Conflict, match="no id from 0 to 1 is free"):
        fleet[0].set_id_range(0, 1)
    with pytest.raises(BadArgument, match="the last id"):
        fleet[0].set_id_range(9, 8)


def test_coupling_classes_are_added_but_not_combined(tmp_path):
    fleet = Fleet(tmp_path, taught(classes=1, method="independent_coupling"), 2)
    fleet[1].learn_class(cluster(1, 9), "c1")
    assert fleet.merge(0, 1) == ["c1"]
    fleet[1].learn_class(cluster(2, 9), "c1", if_exists="replace")
    with pytest.raises(Unsupported, match="cannot be combined"):
        fleet.merge(0, 1)


@pytest.mark.parametrize("label_bytes", [2, 64])
def test_a_history_that_outgrows_the_budget_is_shortened(tmp_path, label_bytes):
    budget = minimum_budget(METHODS["residual"].sizing, [DIM], 2)
    start = taught(classes=2, budget=budget, max_classes=2)
    for old in start.labels:
        start.rename(old, old.ljust(label_bytes, "x"))
    fleet, label = Fleet(tmp_path, start, 2), start.labels[0]
    for seed in range(1, 41, 2):
        for number, device in enumerate(fleet):
            device.learn_class(cluster(0, 1, seed + number), label)
        fleet.mix(random.Random(seed))
    assert fleet[0].snapshot().classes[0].lineage.horizon
    assert [images(device)[label] for device in fleet] == [60, 60]
    assert max(map(len, fleet.files())) <= budget

    start.learn_class(cluster(0, 1, seed=99), label)
    start.save_copy(late := tmp_path / "late.ecl")
    assert "was shortened" in fleet[0].merge(late, on_conflict="combine").warnings[0]


def test_a_model_of_release_0_1_0_can_be_combined(tmp_path):
    start = Learner.open(Path(__file__).parent / "formats/v1-residual.ecl", read_only=True)
    fleet, dim = Fleet(tmp_path, start, 2), start.extractor.dim
    for seed, device in enumerate(fleet, 5):
        device.learn_class(cluster(0, 4, seed, dim), "bolt")
    fleet.mix(random.Random(0))
    assert images(fleet[0]) == images(start) | {"bolt": images(start)["bolt"] + 8}


def test_a_lesson_of_one_image_leaves_no_vector(fleet):
    fleet[0].learn_class(cluster(0, 1, seed=1), "c0")
    fleet[1].learn_class(cluster(0, 1, seed=2), "c0")
    fleet.merge(0, 1)
    assert [each.shift for each in fleet[0].snapshot().classes[0].lineage.lessons] == [None] * 3


@pytest.mark.parametrize("seed", range(4))
def test_five_devices_in_random_orders(tmp_path, seed):
    chance, kinds = random.Random(seed), range(9)
    rows = {kind: iter(cluster(kind, 400, noise=1.6)) for kind in kinds}

    def lesson(kind, *learners):
        vectors = [next(rows[kind]) for _ in range(chance.choice([1, 8, 20]))]
        for learner in learners:
            learner.learn_class(vectors, f"c{kind}")

    one = taught(classes=0)
    for kind in kinds[:3]:
        lesson(kind, one)
    fleet = Fleet(tmp_path, one, 5)
    for kind in kinds[4:]:
        lesson(kind, one, fleet[kind - 4])
    for _ in range(20):  # lessons, some on two devices, between merges
        lesson(chance.choice(kinds), one, *chance.sample(fleet, chance.choice([1, 1, 2])))
        if chance.random() < 0.4:
            fleet.merge(*chance.sample(range(5), 2))
    fleet.mix(chance)

    tests = np.vstack([cluster(kind, 150, seed=1, noise=1.6) for kind in kinds])
    truth = [f"c{kind}" for kind in kinds for _ in range(150)]
    expected = accuracy(one, tests, truth)
    assert expected < 97  # or a poor merge would not show
    assert all(images(device) == images(one) for device in fleet)
    found = accuracy(chance.choice(fleet), tests, truth)
    print(f"one device {expected:.1f}, combined {found:.1f}")
    assert found > expected - 1
