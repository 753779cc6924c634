import numpy as np
import pytest

from edge_cl.quantization import rotated, unrotated


@pytest.mark.parametrize("dim", [2, 17, 960])
def test_it_is_a_rotation_that_can_be_undone(dim):
    rotation = rotated(np.eye(dim))
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(dim), atol=1e-9)
    np.testing.assert_allclose(unrotated(rotation), np.eye(dim), atol=1e-9)
