"""The two methods of the thesis."""

import numpy as np
import pytest
from helpers import cluster, probes, taught

from edge_cl import Unsupported
from edge_cl.flows.coupling import LAYERS, Coupling, widths
from edge_cl.methods.coupling.factorized import least_drift

METHODS = ["independent_coupling", "factorized_coupling"]


def random_flow(dim, squash):
    rng = np.random.default_rng(0)
    sizes = [widths(dim, layer) for layer in range(LAYERS)]
    downs, ups = ([0.4 * rng.standard_normal((3, s[side])) for s in sizes] for side in (0, 1))
    return Coupling(downs, ups, squash), rng.standard_normal((20, dim))


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("dim", [8, 11])
def test_the_inverse_inverts(dim, squash):
    flow, x = random_flow(dim, squash)
    assert not np.allclose(flow.forward(x), x)
    assert np.allclose(flow.inverse(flow.forward(x)), x)


@pytest.mark.parametrize("squash", [False, True])
def test_gradients_match_finite_differences(squash):
    flow, x = random_flow(11, squash)
    loss, by_downs, by_ups = flow.loss(x)
    for matrix, gradient in zip([*flow.downs, *flow.ups], by_downs + by_ups, strict=True):
        for index in np.ndindex(matrix.shape):
            matrix[index] += 1e-7
            assert (flow.loss(x)[0] - loss) / 1e-7 == pytest.approx(gradient[index], abs=1e-3)
            matrix[index] -= 1e-7


@pytest.mark.parametrize("method", METHODS)
def test_adam_lowers_the_loss_and_the_classes_are_told_apart(method):
    learner = taught(classes=3, dim=33, method=method)
    result = learner.learn_class(cluster(3, 200, dim=33), "c3")
    assert result.loss_after < result.loss_before
    answers = learner.predict_many(probes(4, dim=33))
    assert [a.nearest for a in answers] == [f"c{kind}" for kind in range(4) for _ in range(4)]


@pytest.mark.parametrize("method", METHODS)
def test_adding_images_is_refused_with_the_way_round(method):
    with pytest.raises(Unsupported, match="replace"):
        taught(method=method).learn_class(cluster(0, 9, seed=1), "c0")


def test_independent_classes_are_the_same_bits_in_any_order():
    def weights(order):
        learner = taught(classes=0, method="independent_coupling")
        for kind in order:
            learner.learn_class(cluster(kind, 30), str(kind))
        return {record.label: record.weights for record in learner._store.model.classes}

    assert weights([0, 1, 2]) == weights([2, 0, 1])
    assert weights([0, 1, 2])["0"] == weights([0])["0"]


def test_moving_the_bases_drifts_less_than_keeping_or_swapping_them():
    rng = np.random.default_rng(0)
    up, down, new_up, new_down = (np.linalg.qr(rng.normal(size=(12, 3)))[0].T for _ in range(4))
    cores = 0.7 * rng.normal(size=(2, 3, 3))
    targets = np.concatenate([up.T @ cores @ down, [new_up.T @ new_down]])

    def drift(a, b):
        return np.square(targets - a.T @ a @ targets @ b.T @ b).sum()

    a, moved, b = least_drift(up, cores, down, new_up, new_down)
    assert np.square(targets - a.T @ moved @ b).sum() == pytest.approx(drift(a, b))
    assert drift(a, b) < min(drift(up, down), drift(new_up, new_down))
