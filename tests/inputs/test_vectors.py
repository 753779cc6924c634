"""Feature vectors that cannot be used."""

import numpy as np
import pytest
from helpers import DIM, cluster, taught

from edge_cl import BadImage


def spoiled(value):
    vector = cluster(0, 1)[0].astype(np.float64)
    vector[3] = value
    return vector


BAD_VECTORS = {
    "NaN": (spoiled(np.nan), "NaN"),
    "infinity": (spoiled(-np.inf), "infinity"),
    "beyond float32": (spoiled(1e39), "too large"),
    "zeros": (np.zeros(DIM), "all zeros"),
    "zeros in float32": (np.full(DIM, 1e-60), "all zeros"),
    "narrow": (np.ones(DIM - 1), f"has {DIM} values"),
    "folded": (np.ones((2, DIM // 2)), f"has {DIM} values"),
    "a number": (np.array(1.0), f"has {DIM} values"),
    "a path": ("photo.jpg", "takes feature vectors"),
}


@pytest.mark.parametrize("name", BAD_VECTORS)
def test_a_bad_vector_is_refused_and_changes_nothing(path, name):
    (vector, cause), learner = BAD_VECTORS[name], taught(path)
    before, batch = path.read_bytes(), [*cluster(0, 9, seed=1), vector]
    for call in (
        lambda: learner.predict(vector),
        lambda: learner.learn_class(batch, "c0"),
        lambda: learner.learn_class(batch, "new"),
        lambda: learner.learn_unlabeled(batch),
    ):
        with pytest.raises(BadImage, match=cause):
            call()
    with pytest.raises(BadImage):
        learner.learn_class(vector)
    assert path.read_bytes() == before
