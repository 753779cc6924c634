import numpy as np
import pytest
from helpers import DIM, cluster, taught

from edge_cl.flows.adam import minimize
from edge_cl.flows.features import prepare, wants_root
from edge_cl.flows.gaussian import AffineLayer, Moments
from edge_cl.methods.residual import coding
from edge_cl.methods.residual.density import Density, fit_factor
from edge_cl.methods.residual.ranking import trusted_factor

rng = np.random.default_rng(0)


@pytest.mark.parametrize("rank", [0, 1, 5, 12])
def test_the_layer_whitens_inverts_and_knows_its_determinant(rank):
    factor = rng.standard_normal((rank, 9))
    layer = AffineLayer.whitening(factor, 0.3)
    jacobian = layer.forward(np.eye(9))
    covariance = 0.3 * np.eye(9) + factor.T @ factor
    np.testing.assert_allclose(jacobian @ covariance @ jacobian.T, np.eye(9), atol=1e-9)
    np.testing.assert_allclose(layer.inverse(jacobian), np.eye(9), atol=1e-9)
    assert layer.log_det == pytest.approx(np.linalg.slogdet(jacobian)[1])


def test_scores_are_the_likelihoods_of_invertible_networks():
    head = taught(classes=3, images=100)._store.head
    shared, x = head._shared, prepare(cluster(1, 5, seed=1), root=True)
    for position, record in enumerate(head.model.classes):
        density = coding.decode(record, shared)
        layer = AffineLayer.whitening(shared.layer.forward(trusted_factor(density)), 1.0)
        z = layer.forward(shared.layer.forward(x - density.mean))
        np.testing.assert_allclose(
            shared.layer.inverse(layer.inverse(z)) + density.mean, x, atol=1e-4
        )
        expected = np.square(z).sum(axis=1) - 2 * layer.log_det
        allowed_for_sampling = shared.white_spread / density.images * 1.5
        scores = head.scores(x, np.array([position]))[:, 0]
        np.testing.assert_allclose(scores, expected, rtol=0.02, atol=allowed_for_sampling)


def test_adam_converges_from_a_cold_start_to_the_known_optimum():
    rotation = np.linalg.qr(rng.standard_normal((20, 20)))[0]
    variances = np.array([40, 20, 9, 4, *np.linspace(1.5, 0.2, 16)])
    start = 0.01 * rng.standard_normal((4, 20))
    descent = fit_factor(np.sqrt(variances)[:, None] * rotation, start, rate=0.1, steps=1500)
    factor = descent.parameters[0]
    best = rotation[:4].T * (variances[:4] - 1) @ rotation[:4]  # probabilistic PCA
    np.testing.assert_allclose(factor.T @ factor, best, atol=0.02)
    assert descent.loss_after < descent.loss_before / 2


def test_adam_never_returns_worse_than_its_start():
    descent = minimize(lambda p: (float(p[0] @ p[0]), [2 * p[0]]), [np.full(3, 0.1)], [50.0], 3)
    assert descent.loss_after == descent.loss_before
    np.testing.assert_array_equal(descent.parameters[0], 0.1)


def test_a_fitted_class_gives_its_moments_back():
    moments = Moments.of(prepare(cluster(0, 200), root=True)).principal(DIM)
    back = Density.fit(moments, rank=3, steps=30)[0].moments()
    np.testing.assert_allclose(np.abs(back.rows), np.abs(moments.rows[:3]), rtol=0.01)


def test_moments_merge_exactly():
    x = rng.standard_normal((50, 7)).astype(np.float32) + 3
    whole, merged = Moments.of(x), Moments.of(x[:9]).merged(Moments.of(x[9:])).principal(7)
    np.testing.assert_allclose(merged.mean, whole.mean, rtol=1e-5)
    np.testing.assert_allclose(merged.rows.T @ merged.rows, whole.rows.T @ whole.rows, atol=1e-3)
    assert merged.scatter == pytest.approx(whole.scatter)


@pytest.mark.parametrize("dim", [2, 17, 960])
def test_preparation_is_a_rotation(dim):
    rotation = prepare(np.eye(dim), root=False)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(dim), atol=1e-5)


def test_only_rectified_features_get_a_root():
    signed = rng.standard_normal((5, 64))
    assert wants_root(np.maximum(signed, -0.1))
    assert not wants_root(signed)
