import numpy as np
import pytest
from helpers import cluster, taught

from edge_cl import Learner
from edge_cl.evaluation import evaluate
from edge_cl.evaluation.charts import acceptance_curve
from edge_cl.evaluation.page import evaluation_page
from edge_cl.evaluation.text import evaluation_text

RATES = ("correct", "accepted_wrong", "missed", "untaught_rejected")
IMAGES = {
    "c0": np.vstack([cluster(0, 60, seed=1), cluster(1, 10, seed=2)]),
    "c1": cluster(1, 60, seed=1, noise=0.18),
    "near": cluster(2, 40, seed=1, noise=0.2),
}


def test_each_point_is_what_that_accept_rate_gives(path):
    curve = evaluate(taught(path, accept_rate=0.85), IMAGES).to_dict()["curve"]
    assert [point["accept_rate"] for point in curve if point["current"]] == [0.85]
    assert [point["accept_rate"] for point in curve][:4] == [0.5, 0.8, 0.85, 0.9]
    assert len({point["missed"] for point in curve}) > 3
    for point in curve:
        total = evaluate(Learner.open(path, accept_rate=point["accept_rate"]), IMAGES).total
        assert [point[rate] for rate in RATES] == [getattr(total, rate) for rate in RATES]


def test_the_mark_is_at_the_measured_rates():
    result = evaluate(taught(accept_rate=0.97), IMAGES)
    chart, total = acceptance_curve(result.curve), result.total
    accepted = total.correct, total.accepted_wrong, 1 - total.untaught_rejected
    for line, share in zip(chart.lines, accepted, strict=True):
        x, y = line.current
        assert line.current in line.points
        ticks = [float(name[:-1]) / 100 for name in chart.columns]
        assert np.interp(x, list(chart.columns.values()), ticks) == pytest.approx(total.missed)
        assert 1 - y / chart.height == pytest.approx(share)
    assert "0.97 (this run)" in evaluation_text(result)


@pytest.mark.parametrize("accept_rate", [1e-9, 0.94, 1])
@pytest.mark.parametrize(("folder", "lines"), [("c0", 2), ("near", 0)])
def test_one_kind_of_image_alone(folder, lines, accept_rate):
    learner = taught(accept_rate=accept_rate)
    result = evaluate(learner, {folder: IMAGES[folder][:1]})
    html = evaluation_page(result, learner.memory_report(), "one image")
    assert html.count("<polyline") == lines
    assert html.count(f"{accept_rate:g} (this run)") == 1
