"""The coupling methods on the tasks of Hocquet's thesis: CIFAR-100 features and MNIST pixels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_cl import Learner

from .data import (
    Task,
    accuracy,
    argument_parser,
    nearest,
    new_learner,
    print_table,
    raw_pixels,
    resnet_features,
    teach,
)

INDEPENDENT, FACTORIZED = "independent_coupling", "factorized_coupling"
Rows = Iterator[tuple[str, str, str, float]]


def _taught(task: Task, method: str, budget: str, steps: int | None = None) -> Learner:
    learner = new_learner(task, method=method, budget=budget, max_classes=len(task.lessons))
    return teach(learner, task.lessons, steps=steps)


def _accuracy(learner: Learner, task: Task) -> float:
    return 100 * np.mean(nearest(learner, task.x) == task.y)


def cifar(data: Path) -> Rows:
    task = resnet_features(data).task()
    for method, budget in ((FACTORIZED, "256KiB"), (INDEPENDENT, "8MiB")):
        for name, steps in (("CIFAR-100, steps=0", 0), ("CIFAR-100", None)):
            learner = _taught(task, method, budget, steps)
            yield name, method, budget, _accuracy(learner, task)
    groupings = [np.random.default_rng(seed).permutation(100).reshape(10, 10) for seed in range(5)]
    tasks = [accuracy(learner, task, list(group)) for group in np.vstack(groupings)]
    yield "CIFAR-100 as 10 tasks of 10", method, budget, np.mean(tasks)


def mnist(data: Path) -> Rows:
    task = raw_pixels(data / "mnist").task()
    for method, budget in ((INDEPENDENT, "2MiB"), (INDEPENDENT, "128KiB"), ("residual", "2MiB")):
        yield "MNIST pixels", method, budget, _accuracy(_taught(task, method, budget), task)


if __name__ == "__main__":
    folder = argument_parser(__doc__).parse_args().data
    rows = (row for case in (cifar, mnist) for row in case(folder))
    print_table(["Task", "Method", "Budget", "Accuracy"], rows)
