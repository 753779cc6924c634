import numpy as np
import pytest

from edge_cl.flows.adam import minimize
from edge_cl.flows.features import prepare, wants_root
from edge_cl.flows.gaussian import AffineLayer, Moments, principal_rows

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


def test_adam_never_returns_worse_than_its_start():
    descent = minimize(lambda p: (float(p[0] @ p[0]), [2 * p[0]]), [np.full(3, 0.1)], [50.0], 3)
    assert descent.loss_after == descent.loss_before
    np.testing.assert_array_equal(descent.parameters[0], 0.1)


def test_moments_merge_exactly():
    x = rng.standard_normal((50, 7)).astype(np.float32) + 3
    whole, merged = Moments.of(x), Moments.of(x[:9]).merged(Moments.of(x[9:])).principal(7)
    np.testing.assert_allclose(merged.mean, whole.mean, rtol=1e-5)
    np.testing.assert_allclose(merged.rows.T @ merged.rows, whole.rows.T @ whole.rows, atol=1e-3)
    assert merged.scatter == pytest.approx(whole.scatter)


def test_many_rows_keep_nearly_all_that_the_exact_decomposition_would():
    rows = (rng.standard_normal((400, 300)) / np.arange(1, 301) ** 0.5).astype(np.float32)
    kept, exact = Moments.of(rows).principal(64).rows, np.linalg.svdvals(rows - rows.mean(axis=0))
    np.testing.assert_allclose(np.linalg.norm(kept[:20], axis=1), exact[:20], rtol=0.01)
    assert np.square(kept).sum() > 0.98 * np.square(exact[:64]).sum()


def test_the_longest_of_many_orthogonal_rows_are_found():
    lengths = rng.permutation(np.arange(1, 301, dtype=np.float32)) ** -0.5
    kept = np.linalg.norm(principal_rows(np.diag(lengths), 64), axis=1)
    np.testing.assert_allclose(kept[:20], np.arange(1, 21) ** -0.5, rtol=0.01)


def test_each_view_gets_unit_length_and_unused_ones_are_cut_off():
    x = prepare(np.array([[9.0, 16, 0, 1e30, -3e30, 5, 5]]), root=True, widths=[3, 2])
    np.testing.assert_allclose(x, [[0.6, 0.8, 0, 0.5, -(0.75**0.5)]], rtol=1e-6)


def test_only_rectified_features_get_a_root():
    signed = rng.standard_normal((5, 64))
    assert wants_root(np.maximum(signed, -0.1))
    assert not wants_root(signed)
