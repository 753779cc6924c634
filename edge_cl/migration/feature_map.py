"""A linear map from one extractor's features to another's, fitted to pairs by ridge regression."""

import numpy as np

from ..arrays import Array

# As a share of a vector's mean squared length. 0.02 and 0.1 were within a point of each other on
# the training splits of `grocery` and `eth80`, but for classes that no frame showed.
RIDGE = 0.02


class FeatureMap:
    def __init__(self, x: Array, y: Array) -> None:  # [n, d], [n, e]
        self._from, self._to = x.mean(axis=0), y.mean(axis=0)
        x = x - self._from
        gram = (x @ x.T).astype(np.float64)
        gram[np.diag_indices(len(x))] += RIDGE * gram.trace() / len(x) + 1e-9
        self._inverse = np.linalg.inv(gram).astype(np.float32)
        self._weights = self._inverse @ (y - self._to)  # [n, e]
        self._matrix = x.T @ self._weights  # [d, e]

    def __call__(self, x: Array) -> Array:
        y: Array = (x - self._from) @ self._matrix + self._to
        return y

    def errors(self, groups: Array) -> Array:  # [n] -> [n, e]
        """Of each pair, under the map as it would be without all the pairs of its group."""
        errors: Array = np.empty_like(self._weights)
        for group in set(groups.tolist()):
            (rows,) = np.nonzero(groups == group)
            errors[rows] = np.linalg.solve(self._inverse[np.ix_(rows, rows)], self._weights[rows])
        return errors
