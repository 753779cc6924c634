"""The cases of benchmarks/field.py, on real images. docs/accuracy.md has the measured figures."""

import pytest

from benchmarks.field import Field


@pytest.fixture(scope="module")
def field(data):
    return Field(data)


@pytest.mark.parametrize(
    ("name", "nearest", "label"),
    [
        ("meter", 90, 87),
        ("grocery", 81, 60),
        ("eth80", 98.3, 97),
        ("tiles", 64, 55),
        ("flowers", 83, 76),
    ],
)
def test_accuracy(field, name, nearest, label):
    found = field.all_taught(name)
    assert found["nearest right"] >= nearest
    assert found["label right"] >= label
    if name == "grocery":  # whose test photos are unlike the lessons'
        assert found["accepted"] >= 70
        assert 91 <= found["calibrated: accepted"] <= 97
        assert found["calibrated: label right"] >= 75


@pytest.mark.parametrize(
    ("name", "accepted", "rejected", "area"),
    [
        ("meter", 90, 8, 81),
        ("grocery", 70, 55, 78),
        ("eth80", 90, 58, 93),
        ("tiles", 90, 45, 86),
        ("flowers", 90, 25, 80),
    ],
)
def test_untaught_look_alikes(field, name, accepted, rejected, area):
    found = field.half_taught(name)
    assert found["taught accepted"] >= accepted
    assert found["untaught rejected"] >= rejected
    assert found["AUROC"] >= area
    if name in ("tiles", "flowers"):
        for rate in (0.5, 0.8, 0.99):
            assert found[f"at {rate}"] == pytest.approx(100 * rate, abs=7)


def test_left_is_told_from_right(field):
    assert field.left_or_right()["nearest right"] >= 95


def test_late_classes_are_learned_and_old_ones_do_not_drift(field):
    found = field.late_classes()
    assert found["digits, taught last"] >= found["digits alone"] - 5
    assert found["objects after"] >= found["objects before"] - 1


def test_a_fine_weave_looks_the_same_in_files_and_arrays(field):
    found = field.woven_belt()
    assert found["arrays"] >= found["files accepted"] - 5 >= 85


def test_strays_and_black_frames_do_no_harm(field):
    found = field.strays()
    assert max(found["a stray in each"], found["black frames in each"]) <= found["clean"] + 3 <= 5
    assert found["a black frame itself"] == 0


def test_repeats_do_not_narrow_a_class(field):
    found = field.repeats()
    assert min(found.values()) >= found["clean"] - 5 >= 85


def test_corrections_help(field):
    found = field.corrections()
    assert found["after: label right"] >= 85
    assert found["after: confidence"] == pytest.approx(found["after: nearest right"], abs=5)
    assert found["after: untaught accepted"] <= 60


def test_pools_do_not_widen_acceptance(field):
    found = field.pools()
    assert found["after: untaught accepted"] <= found["before: untaught accepted"] + 3
    assert found["after: taught accepted"] >= 80
