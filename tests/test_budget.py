import re

import pytest
from helpers import cluster, probes, taught
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_cl import BudgetExceeded, Extractor, Learner
from edge_cl.methods import METHODS, plan_for
from edge_cl.model.limits import full_bytes, minimum_budget

METHOD = st.sampled_from(list(METHODS))


@given(METHOD, st.integers(2, 4096), st.integers(1, 2000), st.floats(1, 300))
def test_every_plan_fits_its_budget(method, dim, classes, generosity):
    sizing = METHODS[method].sizing
    budget = min(int(minimum_budget(sizing, [dim], classes) * generosity), 2**30)
    *_, plan = plan_for(method, [dim], budget, classes)
    assert full_bytes(sizing, [dim], plan, classes) <= budget


@settings(max_examples=40)
@given(METHOD, st.integers(2, 300), st.integers(1, 6), st.floats(1, 30), st.integers(1, 90))
def test_max_classes_fit_and_the_report_equals_the_file(
    tmp_path_factory, method, dim, classes, generosity, images
):
    path = tmp_path_factory.mktemp("budget") / "model.ecl"
    budget = int(minimum_budget(METHODS[method].sizing, [dim], classes) * generosity)
    learner = taught(path, 0, dim=dim, budget=budget, max_classes=classes, method=method)
    for lesson in range(classes + 2):
        kind = lesson % classes
        learner.learn_class(
            cluster(kind, images, lesson, dim),
            f"{kind:064}",
            steps=2,
            if_exists="add" if method == "residual" else "replace",
        )
        report = learner.memory_report()
        assert report.file_bytes == path.stat().st_size <= budget == report.budget_bytes
        assert report.header_bytes + report.shared_bytes + report.class_bytes == report.file_bytes
        assert report.classes_left == max(classes - lesson - 1, 0)
    x = probes(classes, dim)
    assert Learner.open(path).predict_many(x) == learner.predict_many(x)


def test_one_class_too_many_is_refused_before_any_image_is_read(path):
    learner = taught(path, classes=3, max_classes=3, budget="8KiB")
    before, images = path.read_bytes(), iter(cluster(5, 9))
    with pytest.raises(BudgetExceeded, match=r"max_classes=4, which takes a budget of \d+"):
        learner.learn_class(images, "extra")
    assert (path.read_bytes(), learner.labels) == (before, ["c0", "c1", "c2"])
    assert len(list(images)) == 9


def test_an_impossible_budget_is_refused_with_the_exact_minimum(path):
    extractor = Extractor.vectors(512)
    with pytest.raises(BudgetExceeded) as refusal:
        Learner.create(path, extractor, budget="10KiB")
    minimum, most = map(int, re.search(r"least (\d+).* most (\d+)", str(refusal.value)).groups())
    assert not path.exists()
    Learner.create(None, extractor, budget=minimum)
    Learner.create(None, extractor, budget="10KiB", max_classes=most)
    for too_much in ({"budget": minimum - 1}, {"budget": "10KiB", "max_classes": most + 1}):
        with pytest.raises(BudgetExceeded):
            Learner.create(None, extractor, **too_much)
