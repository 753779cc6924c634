"""Other learners on the same features, each with the settings among which its best is sought."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize

from edge_cl.arrays import Array

from .data import Task

Lessons = list[Array]  # one [n, d] a class
FLOAT_BYTES = 4
VIEW_WEIGHTS = (1, 0.5, 0.2, 2)

warnings.filterwarnings("ignore", "self.within_class_std_dev_")  # which nearest mean never uses
warnings.filterwarnings("ignore", category=ConvergenceWarning)  # The heads stop by a count.


def _stacked(lessons: Lessons) -> tuple[Array, Array]:
    return np.vstack(lessons), np.repeat(np.arange(len(lessons)), [len(x) for x in lessons])


def imprinting(lessons: Lessons, x: Array) -> Array:
    """Qi, Brown and Lowe (2018), as on Coral boards. Every peer returns scores [n, classes]."""
    return x @ normalize([normalize(lesson).mean(axis=0) for lesson in lessons]).T


def nearest_mean(lessons: Lessons, x: Array) -> Array:
    means = NearestCentroid().fit(*_stacked(lessons)).centroids_
    return -euclidean_distances(x, means)


def knn(lessons: Lessons, x: Array, k: int) -> Array:
    stored, labels = _stacked(lessons)
    peer = KNeighborsClassifier(min(k, len(stored)), weights="distance")
    return peer.fit(stored, labels).predict_proba(x)


def _inverse_rows(rows: Array, ridge: float) -> Array:
    """W such that (rowsᵀ·rows + ridge·I)⁻¹ = (I − Wᵀ·W) / ridge: Woodbury's identity."""
    wide = rows.astype(np.float64)
    root = cholesky(wide @ wide.T + ridge * np.eye(len(rows)), lower=True)
    return solve_triangular(root, wide, lower=True)


def streaming_lda(lessons: Lessons, x: Array, shrinkage: float) -> Array:
    """Hayes and Kanan (2020), with the exact covariance that their running one approaches."""
    means = np.stack([lesson.mean(axis=0) for lesson in lessons])
    errors = np.vstack([lesson - mean for lesson, mean in zip(lessons, means, strict=True)])
    images, dim = errors.shape
    # Towards the mean variance. The scatter stands in for the covariance: no rank changes.
    ridge = shrinkage / (1 - shrinkage) * float(np.vecdot(errors, errors).sum()) / dim + 1e-9
    if images < dim:
        rows = _inverse_rows(errors, ridge)
        weights = means.T - rows.T @ (rows @ means.T)
    else:
        weights = solve(errors.T @ errors + ridge * np.eye(dim), means.T, assume_a="pos")
    return x @ weights - (means.T * weights).sum(axis=0) / 2


def fecam(lessons: Lessons, x: Array, diagonal: float, off_diagonal: float) -> Array:
    """Goswami, Liu, Twardowski and van de Weijer (2023): a correlation matrix for each class."""
    scores, x, dim = [], normalize(x), x.shape[1]
    squares = x * x
    for lesson in lessons:
        mean = normalize(lesson.mean(axis=0, keepdims=True))[0]
        rows = (lesson - lesson.mean(axis=0)) / max(len(lesson) - 1, 1) ** 0.5
        trace = float(np.square(rows).sum())
        off = off_diagonal * max(np.square(rows.sum(axis=1)).sum() - trace, 0) / (dim * (dim - 1))
        # The shrunk covariance is rowsᵀ·rows + ridge·I, with one more row for its off-diagonal.
        rows = np.vstack([rows, np.full(dim, off**0.5, np.float32)])
        ridge = float(diagonal * trace / dim - off) + 1e-9
        variances = np.square(rows).sum(axis=0) + ridge
        explaining = (_inverse_rows(rows, ridge) * np.sqrt(variances)).astype(np.float32)
        whole = squares @ variances - 2 * x @ (variances * mean) + variances @ mean**2
        explained = x @ explaining.T - explaining @ mean
        scores.append((np.vecdot(explained, explained) - whole) / ridge)
    return np.column_stack(scores)


def _head(peer: ClassifierMixin, lessons: Lessons, x: Array) -> Array:
    stored, labels = _stacked(lessons)
    mean, deviation = stored.mean(axis=0), stored.std(axis=0).mean()
    return peer.fit((stored - mean) / deviation, labels).predict_proba((x - mean) / deviation)


def joint_linear(lessons: Lessons, x: Array, c: float) -> Array:
    images = sum(map(len, lessons))
    return _head(LogisticRegression(alpha=images / c, class_weight="balanced"), lessons, x)


def dense_head(lessons: Lessons, x: Array, learning_rate: float) -> Array:
    """As in Google's Teachable Machine: 100 hidden units, and 50 epochs of Adam, 16 at a time."""
    peer = MLPClassifier(
        (100,), batch_size=16, learning_rate_init=learning_rate, max_iter=50, random_state=0
    )
    return _head(peer, lessons, x)


TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "raw": lambda x: x,
    "unit": normalize,
    "root": lambda x: normalize(np.sign(x) * np.sqrt(np.abs(x))),
}


@dataclass(frozen=True)
class Peer:
    score: Callable[..., Array]
    grid: dict[str, list]
    numbers: Callable[[int, int, int], int]  # that it must keep, for classes, width and images
    transforms: tuple[str, ...] = ("raw", "root")
    incremental: bool = True
    preset: str | None = None  # whose features it takes, if not those that edge-cl gets
    tuning_images: int = 25_000  # about the most that its search learns from: it drops classes

    def settings(self) -> Iterator[dict]:
        for transform, *values in product(self.transforms, *self.grid.values()):
            yield {"transform": transform, **dict(zip(self.grid, values, strict=True))}

    def __call__(
        self, lessons: Lessons, x: Array, transform: str, views: Sequence = (), **settings: float
    ) -> Array:
        """`views` holds the width and the weight of each run of features."""
        scales = np.float32([weight for width, weight in views for _ in range(width)] or 1)

        def change(features: Array) -> Array:
            return TRANSFORMS[transform](features * scales)

        return self.score([change(lesson) for lesson in lessons], change(x), **settings)

    def accuracy(self, task: Task, settings: dict) -> float:
        return 100 * np.mean(self(task.lessons, task.x, **settings).argmax(axis=1) == task.y)

    def state_bytes(self, lessons: Lessons) -> int:
        images = sum(map(len, lessons))
        return FLOAT_BYTES * self.numbers(len(lessons), lessons[0].shape[1], images)

    def best_settings(self, tasks: list[Task], views: Sequence[int] = ()) -> dict:
        """One setting at a time: its own, the weight of each view's features, and its own again."""
        classes = self.tuning_images // len(tasks[0].lessons[0])
        tasks, scores = [task.first(classes) for task in tasks], {}

        def score(settings: dict) -> float:
            if (key := str(settings)) not in scores:
                scores[key] = sum(self.accuracy(task, settings) for task in tasks)
            return scores[key]

        def tune_own(best: dict) -> dict:
            for name, values in (self.grid | {"transform": self.transforms}).items():
                best = max([best, *(best | {name: value} for value in values)], key=score)
            return best

        middle = {name: values[len(values) // 2] for name, values in self.grid.items()}
        weights = [(width, 1) for width in views]
        best = tune_own({"transform": self.transforms[0], "views": weights, **middle})
        for at, width in enumerate(views if len(views) > 1 else ()):
            before, after = best["views"][:at], best["views"][at + 1 :]
            trials = (best | {"views": [*before, (width, w), *after]} for w in VIEW_WEIGHTS)
            best = max(trials, key=score)
        return tune_own(best)


def _triangle(dim: int) -> int:
    return dim * (dim + 1) // 2


def _means(classes: int, dim: int, images: int) -> int:
    return classes * (dim + 1)


def _images(classes: int, dim: int, images: int) -> int:
    return images * (dim + 1)


PEERS = {
    "streaming LDA": Peer(
        streaming_lda,
        {"shrinkage": [0.001, 0.01, 0.1, 0.3, 0.6, 0.9, 0.99]},
        lambda t, d, n: t * (d + 1) + _triangle(d),
    ),
    "weight imprinting": Peer(imprinting, {}, _means),
    "nearest mean": Peer(nearest_mean, {}, _means, tuple(TRANSFORMS)),
    "FeCAM": Peer(
        fecam,
        {"diagonal": [1, 3, 10, 100, 1000], "off_diagonal": [0, 1]},
        lambda t, d, n: t * (d + 1 + _triangle(d)),
        tuning_images=10_000,
    ),
    "kNN": Peer(knn, {"k": [1, 5, 15, 40]}, _images, ("unit", "root"), tuning_images=10_000),
    "joint linear head": Peer(
        joint_linear,
        {"c": [10, 100, 1000, 10_000]},
        _images,
        incremental=False,
        tuning_images=10_000,
    ),
    "Teachable Machine": Peer(
        dense_head,
        {"learning_rate": [3e-4, 1e-3, 3e-3]},
        _images,
        incremental=False,
        preset="accurate",
    ),
}
