import numpy as np
import pytest
from helpers import DIM, accuracy, cluster, probes, taught

from edge_cl import Extractor, Learner
from edge_cl.flows.features import prepare
from edge_cl.flows.gaussian import AffineLayer, Moments
from edge_cl.methods.residual.fit import moments_of, solve
from edge_cl.methods.residual.packing import Form, shared_of, views_of
from edge_cl.methods.residual.score import SHORTLIST, tables_of, tables_with, trusted_factor
from edge_cl.methods.residual.train import HeldOutLoss
from edge_cl.model.state import Plan

rng = np.random.default_rng(0)
VIEWS = {"useful": 40, "misleading": 24}


def test_scores_are_the_likelihoods_of_invertible_networks():
    model = taught(classes=3, images=100).snapshot()
    (shared,), x = shared_of(model), prepare(cluster(1, 5, seed=1), root=True)
    for position, record in enumerate(model.classes):
        gaussian = views_of(record)[0].gaussian(shared)
        layer = AffineLayer.whitening(shared.layer.forward(trusted_factor(gaussian)), 1.0)
        z = layer.forward(shared.layer.forward(x - gaussian.mean))
        np.testing.assert_allclose(
            shared.layer.inverse(layer.inverse(z)) + gaussian.mean, x, atol=1e-4
        )
        expected = np.square(z).sum(axis=1) - 2 * layer.log_det
        allowed_for_sampling = shared.whitened_variance / gaussian.count * 1.5
        scores = tables_of(model).scores(x, np.array([position]))[:, 0]
        np.testing.assert_allclose(scores, expected, rtol=0.02, atol=allowed_for_sampling)


def test_a_fitted_class_gives_its_moments_back():
    moments = Moments.of(prepare(cluster(0, 200), root=True)).principal(DIM)
    back = moments_of(solve(moments, Plan(0, 8, 3, 8, 8)))
    np.testing.assert_allclose(np.abs(back.rows), np.abs(moments.rows[:3]), rtol=1e-4)


@pytest.mark.parametrize("part", ["of_gains", "of_weights"])
def test_the_gradients_are_those_of_the_loss(part):
    scores, along = rng.uniform(90, 110, (9, 5, 3)), rng.uniform(0, 4, (9, 3, 4))
    loss = getattr(HeldOutLoss(scores, along, rng.uniform(0, 2, (9, 3, 4)), 0.7), part)
    at, steps = rng.standard_normal(3), 1e-6 * np.eye(3)
    slopes = [(loss(at + step)[0] - loss(at - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(loss(at)[1], slopes, atol=1e-5)


def two_views(kind, count, seed):
    """The second view shows where a lesson was filmed, in runs of frames, and not its class."""
    chance = np.random.default_rng([kind, seed])
    useful = cluster(0, count, 2 * kind + seed, 40) + 0.05 * cluster(kind + 1, 1, dim=40)
    scenes = chance.standard_normal((count // 4, 24)).repeat(4, axis=0)
    return np.hstack([useful, scenes + 0.2 * chance.standard_normal((count, 24))])


def test_adam_learns_which_view_to_believe():
    x, y = np.vstack([two_views(kind, 100, 1) for kind in range(6)]), np.repeat(range(6), 100)
    found = {}
    for steps in (0, None):
        learner = Learner.create(None, Extractor.vectors(64, views=VIEWS))
        for kind in range(6):
            result = learner.learn_class(two_views(kind, 20, 0), str(kind), steps=steps)
        found[steps] = accuracy(learner, x, y), result.loss_before - result.loss_after
    assert found[0][1] == 0 < found[None][1]
    assert found[None][0] > found[0][0] + 5


def test_a_row_scores_the_same_alone_and_in_any_batch():
    classes = 3 * SHORTLIST
    tables, x = tables_of(taught(classes=classes).snapshot()), prepare(probes(classes), root=True)
    among = np.arange(classes)
    alone = np.vstack([tables.scores(row[None], among) for row in x])
    np.testing.assert_array_equal(tables.scores(x, among), alone)
    np.testing.assert_array_equal(tables.scores(x[::-3], among), alone[::-3])


def test_hold_out_scores_a_trial_as_predict_scores_a_stored_class():
    model, x = taught(classes=12).snapshot(), prepare(probes(12), root=True)
    (shared,), (*rivals, last) = shared_of(model), model.classes
    trial, metric = [views_of(last)[0].gaussian(shared)], [(shared.layer, x[:0])]
    trials = tables_with(model, rivals, [trial] * 3, [metric] * 3)
    stored, among = tables_of(model), np.arange(12)
    np.testing.assert_allclose(trials.scores(x, among), stored.scores(x, among), rtol=1e-3)
    for ours, theirs in zip(trials.distances(x, 13), stored.distances(x, 11), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-2)


def of_a_new_kind(kind, count, seed):
    """They vary along other directions than `cluster`, and far more than they differ."""
    nuisance = np.random.default_rng(7).standard_normal((6, 128))
    chance = np.random.default_rng([kind, seed])
    varied = chance.standard_normal((count, 6)) @ nuisance + 0.2 * chance.standard_normal(
        (count, 128)
    )
    return 9 + 0.4 * np.random.default_rng(kind).standard_normal(128) + varied


def test_classes_of_a_new_kind_are_learned_after_the_shared_layer_has_settled():
    late = taught(classes=30, dim=128, budget="40KiB", max_classes=40)
    never_settles = taught(classes=30, dim=128)
    packed = [r for r in late.snapshot().classes if views_of(r)[0].form is Form.PACKED]
    assert packed
    for kind in range(100, 106):
        for learner in (late, never_settles):
            learner.learn_class(of_a_new_kind(kind, 20, 0), str(kind))
    x = np.vstack([of_a_new_kind(kind, 50, 1) for kind in range(100, 106)])
    y = np.repeat(range(100, 106), 50)
    assert accuracy(late, x, y) > accuracy(never_settles, x, y) > 75
    assert all(late.snapshot().get(record.label) == record for record in packed)
    assert accuracy(late, probes(30, 128), [f"c{kind // 4}" for kind in range(120)]) == 100


def test_a_small_budget_keeps_the_first_views_and_says_so(path):
    extractor = Extractor.vectors(2000, views={"first": 500, "second": 1500})
    learner = Learner.create(path, extractor, budget="32KiB")
    for kind in range(3):
        learner.learn_class(cluster(kind, 10, dim=2000), f"c{kind}")
    learner.resize("1MiB")
    assert "1 of the extractor's 2 views" in str(learner.memory_report())
    assert Learner.open(path).predict(probes(dim=2000)[5]).nearest == "c1"
