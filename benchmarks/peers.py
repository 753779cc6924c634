"""Other learners on the same features, each with the settings among which its best is sought."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.covariance import ShrunkCovariance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.preprocessing import normalize

from edge_cl.arrays import Array

from .data import Task

Lessons = list[Array]  # one [n, d] a class
FLOAT_BYTES = 4

warnings.filterwarnings("ignore", "self.within_class_std_dev_")  # which nearest mean never uses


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


def streaming_lda(lessons: Lessons, x: Array, shrinkage: float) -> Array:
    """Hayes and Kanan (2020), with the exact covariance that their running one approaches."""
    means = np.stack([lesson.mean(axis=0) for lesson in lessons])
    errors = np.vstack([lesson - mean for lesson, mean in zip(lessons, means, strict=True)])
    estimate = ShrunkCovariance(shrinkage=shrinkage, assume_centered=True, store_precision=False)
    covariance = estimate.fit(errors).covariance_ + 1e-9 * np.eye(x.shape[1])
    weights = np.linalg.solve(covariance, means.T)
    return x @ weights - (means.T * weights).sum(axis=0) / 2


def fecam(lessons: Lessons, x: Array, diagonal: float, off_diagonal: float) -> Array:
    """Goswami, Liu, Twardowski and van de Weijer (2023): a correlation matrix for each class."""
    identity, scores, x = np.eye(x.shape[1], dtype=np.float32), [], normalize(x)
    for lesson in lessons:
        errors = lesson - lesson.mean(axis=0)
        covariance = errors.T @ errors / max(len(lesson) - 1, 1) + 1e-9 * identity
        on = covariance.diagonal().mean()
        off = (covariance.sum() - covariance.trace()) / (identity.size - len(identity))
        covariance += diagonal * on * identity + off_diagonal * max(off, 0) * (1 - identity)
        deviations = np.sqrt(covariance.diagonal())
        root = cholesky(covariance / np.outer(deviations, deviations), lower=True)
        errors = x - normalize(lesson.mean(axis=0, keepdims=True))
        z = solve_triangular(root, errors.T, lower=True, overwrite_b=True, check_finite=False)
        scores.append(-np.vecdot(z.T, z.T))
    return np.column_stack(scores)


def joint_linear(lessons: Lessons, x: Array, c: float) -> Array:
    stored, labels = _stacked(lessons)
    mean, deviation = stored.mean(axis=0), stored.std(axis=0).mean()
    peer = LogisticRegression(C=c / len(stored), max_iter=100, class_weight="balanced")
    return peer.fit((stored - mean) / deviation, labels).predict_proba((x - mean) / deviation)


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
    separable: bool = False  # a class's score does not depend on the other classes

    def settings(self) -> Iterator[dict]:
        for transform, *values in product(self.transforms, *self.grid.values()):
            yield {"transform": transform, **dict(zip(self.grid, values, strict=True))}

    def __call__(self, lessons: Lessons, x: Array, transform: str, **settings: float) -> Array:
        change = TRANSFORMS[transform]
        return self.score([change(lesson) for lesson in lessons], change(x), **settings)

    def accuracy(self, task: Task, settings: dict) -> float:
        return 100 * np.mean(self(task.lessons, task.x, **settings).argmax(axis=1) == task.y)

    def state_bytes(self, lessons: Lessons) -> int:
        images = sum(map(len, lessons))
        return FLOAT_BYTES * self.numbers(len(lessons), lessons[0].shape[1], images)


def best_settings(peer: Peer, tasks: list[Task]) -> Callable[[], dict]:
    """The search runs when its result is first asked for."""
    return cache(
        lambda: max(peer.settings(), key=lambda s: sum(peer.accuracy(t, s) for t in tasks))
    )


def _triangle(dim: int) -> int:
    return dim * (dim + 1) // 2


PEERS = {
    "weight imprinting": Peer(imprinting, {}, lambda t, d, n: t * (d + 1)),
    "nearest mean": Peer(nearest_mean, {}, lambda t, d, n: t * (d + 1), tuple(TRANSFORMS)),
    "kNN": Peer(knn, {"k": [1, 5, 15, 40]}, lambda t, d, n: n * (d + 1), ("unit", "root")),
    "streaming LDA": Peer(
        streaming_lda,
        {"shrinkage": [0.001, 0.01, 0.1, 0.3, 0.6, 0.9, 0.99]},
        lambda t, d, n: t * (d + 1) + _triangle(d),
    ),
    "FeCAM": Peer(
        fecam,
        {"diagonal": [1, 3, 10, 100], "off_diagonal": [0, 1]},
        lambda t, d, n: t * (d + 1 + _triangle(d)),
        ("root",),
        separable=True,
    ),
    "joint linear head": Peer(
        joint_linear, {"c": [10, 100, 1000]}, lambda t, d, n: n * (d + 1), ("root",), False
    ),
}
