"""Feature vectors on a plane."""

import numpy as np

from ..arrays import Array
from ..flows.gaussian import principal_rows

# As for figure 4.4 of Hocquet's thesis.
COMPONENTS, PERPLEXITY = 50, 15


def project_to_2d(x: Array) -> tuple[Array, str]:  # [n, d] -> [n, 2] from 0 to 1
    """The points, and how they were placed."""
    x = x - x.mean(axis=0)
    axes = principal_rows(x, COMPONENTS)
    x = x @ (axes / np.linalg.norm(axes, axis=1, keepdims=True)).T
    points, how = np.pad(x, ((0, 0), (0, 2)))[:, :2], "The first two principal components"
    if len(x) > 3 * PERPLEXITY and len(axes) > 2:
        try:
            from sklearn.manifold import TSNE
        except ImportError:
            how += " (the [plot] extra draws a clearer map, by t-SNE)"
        else:
            points, how = TSNE(perplexity=PERPLEXITY, random_state=0).fit_transform(x), "t-SNE"
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    return np.divide(points - low, span, out=np.full_like(points, 0.5), where=span > 0), how
