import numpy as np
from helpers import DIM, cluster, probes, taught

from edge_cl.flows.features import prepare
from edge_cl.flows.gaussian import AffineLayer, Moments
from edge_cl.methods.residual.fit import moments_of, train, train_factor
from edge_cl.methods.residual.packing import class_of, shared_of
from edge_cl.methods.residual.score import SHORTLIST, tables_of, tables_with, trusted_factor

rng = np.random.default_rng(0)


def test_scores_are_the_likelihoods_of_invertible_networks():
    model = taught(classes=3, images=100).snapshot()
    shared, x = shared_of(model), prepare(cluster(1, 5, seed=1), root=True)
    for position, record in enumerate(model.classes):
        gaussian = class_of(record).gaussian(shared)
        layer = AffineLayer.whitening(shared.layer.forward(trusted_factor(gaussian)), 1.0)
        z = layer.forward(shared.layer.forward(x - gaussian.mean))
        np.testing.assert_allclose(
            shared.layer.inverse(layer.inverse(z)) + gaussian.mean, x, atol=1e-4
        )
        expected = np.square(z).sum(axis=1) - 2 * layer.log_det
        allowed_for_sampling = shared.whitened_variance / gaussian.count * 1.5
        scores = tables_of(model).scores(x, np.array([position]))[:, 0]
        np.testing.assert_allclose(scores, expected, rtol=0.02, atol=allowed_for_sampling)


def test_adam_converges_from_a_cold_start_to_the_known_optimum():
    rotation = np.linalg.qr(rng.standard_normal((20, 20)))[0]
    variances = np.array([40, 20, 9, 4, *np.linspace(1.5, 0.2, 16)])
    start = 0.01 * rng.standard_normal((4, 20))
    descent = train_factor(np.sqrt(variances)[:, None] * rotation, start, rate=0.1, steps=1500)
    factor = descent.parameters[0]
    best = rotation[:4].T * (variances[:4] - 1) @ rotation[:4]  # probabilistic PCA
    np.testing.assert_allclose(factor.T @ factor, best, atol=0.02)
    assert descent.loss_after < descent.loss_before / 2


def test_a_fitted_class_gives_its_moments_back():
    moments = Moments.of(prepare(cluster(0, 200), root=True)).principal(DIM)
    back = moments_of(train(moments, rank=3, steps=30)[0])
    np.testing.assert_allclose(np.abs(back.rows), np.abs(moments.rows[:3]), rtol=0.01)


def test_a_row_scores_the_same_alone_and_in_any_batch():
    classes = 3 * SHORTLIST
    tables, x = tables_of(taught(classes=classes).snapshot()), prepare(probes(classes), root=True)
    among = np.arange(classes)
    alone = np.vstack([tables.scores(row[None], among) for row in x])
    np.testing.assert_array_equal(tables.scores(x, among), alone)
    np.testing.assert_array_equal(tables.scores(x[::-3], among), alone[::-3])


def test_hold_out_scores_a_trial_as_predict_scores_a_stored_class():
    model, x = taught(classes=12).snapshot(), prepare(probes(12), root=True)
    shared, (*rivals, last) = shared_of(model), model.classes
    trials = tables_with(shared, rivals, [class_of(last).gaussian(shared)] * 3)
    stored, among = tables_of(model), np.arange(12)
    np.testing.assert_allclose(trials.scores(x, among), stored.scores(x, among), rtol=1e-3)
    assert trials.distance(x[-1], 13) == stored.distance(x[-1], 11)


def test_revisions_share_what_they_have_unpacked_until_the_shared_layer_moves():
    learner = taught()
    before = learner.snapshot()
    learner.rename("c0", "d0")
    assert tables_of(learner.snapshot()).classes[1] is tables_of(before).classes[1]
    learner.learn_class(cluster(3, 20), "c3")
    assert tables_of(learner.snapshot()).classes[1].shared is shared_of(learner.snapshot())
