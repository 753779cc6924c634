"""The default method: a shared affine layer, then a small affine layer for each class.

Shapes: n vectors, d features, c classes, M rows of the shared factor, r rows of a class's.
"""

from ..interface import Method, Sampler
from . import budget, combine, fit, sampling, score, unlabeled

RESIDUAL = Method(
    sizing=budget.ResidualSizing(),
    sample_size=256,
    scorer=score.tables_of,
    learn=fit.learn,
    learn_unlabeled=unlabeled.learn,
    import_classes=combine.import_classes,
    mean_of=combine.mean_of,
    sampler=Sampler(sampling.draw, sampling.counted_as),
)
