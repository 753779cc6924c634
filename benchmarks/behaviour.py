"""What a learner does besides being right at the end, on the ResNet-34 CIFAR-100 features."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from edge_cl import Learner

from .data import (
    DataSet,
    Task,
    accuracy,
    are_right,
    argument_parser,
    new_learner,
    print_table,
    resnet_features,
    teach,
)

Rows = Iterator[tuple[str, str]]


def taught(task: Task, **settings: object) -> Learner:
    return teach(new_learner(task, **settings), task.lessons)


def change(before: float, after: float) -> str:
    return f"{before:.1f} → {after:.1f}"


def unbalanced(cifar: DataSet) -> Rows:
    task = cifar.task(shots=lambda place: 5 if place % 2 else 500)
    right = 100 * are_right(taught(task).predict_many(task.x), task.y)
    yield "Half with 5 images, half with 500: overall", f"{right.mean():.1f}"
    yield "The classes with 5", f"{right[task.y % 2 == 1].mean():.1f}"


def drift(cifar: DataSet) -> Rows:
    task = cifar.task()
    for budget in ("64KiB", "256KiB", "1MiB"):
        learner = taught(task.first(10), budget=budget)
        before = accuracy(learner, task, range(10))
        after = accuracy(teach(learner, task.lessons[10:], 10), task, range(10))
        yield f"First 10 classes among themselves, after 10 → 100, {budget}", change(before, after)


def parts(cifar: DataSet) -> Rows:
    task, budget = cifar.task(shots=100), "256KiB"
    together, in_rounds = new_learner(task, budget=budget), new_learner(task, budget=budget)
    for place, lesson in enumerate(task.lessons):
        for part in range(5):
            together.learn_class(lesson[part::5], str(place))
    for part in range(5):
        teach(in_rounds, [lesson[part::5] for lesson in task.lessons])
    whole = accuracy(taught(task, budget=budget), task)
    yield f"100 images at once → in five parts, {budget}", change(whole, accuracy(together, task))
    yield "At once → five rounds over all classes", change(whole, accuracy(in_rounds, task))
    task = cifar.task(shots=30).first(20)
    singly = new_learner(task)
    for image in range(30):
        teach(singly, [lesson[image] for lesson in task.lessons])
    result = change(accuracy(taught(task), task), accuracy(singly, task))
    yield "20 classes of 30 images: at once → one image at a time", result


def novelty(cifar: DataSet) -> Rows:
    areas = []
    for task in map(cifar.task, range(3)):
        answers = taught(task.first(50)).predict_many(task.x)
        areas.append(roc_auc_score(task.y >= 50, [answer.novelty for answer in answers]))
    yield "50 classes known, 50 not: AUROC of `novelty`", f"{np.mean(areas):.3f}"


def calibration(cifar: DataSet) -> Rows:
    for shots in (20, 500):
        task = cifar.task(shots=shots)
        answers = taught(task).predict_many(task.x)
        confidence = np.array([answer.confidence for answer in answers])
        gaps = np.bincount(
            (confidence * 14.999).astype(int), are_right(answers, task.y) - confidence
        )
        yield f"Calibration error, 15 bins, {shots} images", f"{abs(gaps).sum() / len(answers):.3f}"
        accepted = 100 * np.mean([answer.label is not None for answer in answers])
        yield f"Accepted, {shots} images", f"{accepted:.1f}"


def unlabeled(cifar: DataSet) -> Rows:
    task = cifar.task(shots=105)
    labeled = Task([lesson[:5] for lesson in task.lessons], task.x, task.y)
    for name, known, covered in (
        ("5 labeled → with 100 unlabeled a class", 100, 100),
        ("The same with a pool that covers 20 classes", 100, 20),
        ("The same with 50 classes known and half the pool unknown", 50, 100),
    ):
        learner = taught(labeled.first(known))
        before = accuracy(learner, labeled.first(known))
        learner.learn_unlabeled(np.vstack([lesson[5:] for lesson in task.lessons[:covered]]))
        yield name, change(before, accuracy(learner, labeled.first(known)))


def editing(cifar: DataSet) -> Rows:
    task = cifar.task(shots=100)
    learner = taught(task)
    whole = accuracy(learner, task)
    for kept in (90, 50):
        with tempfile.TemporaryDirectory() as folder:
            other = teach(new_learner(task), task.lessons[kept:], kept)
            other.save_copy(Path(folder, "other.ecl"))
            merged = taught(task.first(kept))
            merged.merge(Path(folder, "other.ecl"), on_conflict="renumber")
        name = f"100 images, learned here → {100 - kept} of 100 classes merged in"
        yield name, change(whole, accuracy(merged, task))
    for budget in ("4MiB", "256KiB", "64KiB"):
        learner.resize(budget)
        yield f"Learned in 1MiB → resized on to {budget}", change(whole, accuracy(learner, task))


def churn(cifar: DataSet) -> Rows:
    task = cifar.task(shots=100)
    for lasting in (10, 90):
        learner = taught(task.first(lasting))
        before = accuracy(learner, task.first(lasting))
        for cycle in range(200):
            learner.learn_class(task.lessons[lasting + cycle % (100 - lasting)][:30], "passing")
            learner.forget("passing")
        after = accuracy(learner, task.first(lasting))
        yield (
            f"{lasting} classes → after 200 more are learned and forgotten",
            change(before, after),
        )


CASES = {
    case.__name__: case
    for case in (unbalanced, drift, parts, novelty, calibration, unlabeled, editing, churn)
}


def main(data: Path, only: list[str], tuning: bool) -> None:
    cifar = resnet_features(data).for_tuning() if tuning else resnet_features(data)
    print_table(["Case", "Result"], (row for name in only for row in CASES[name](cifar)))


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--tuning", action="store_true", help="use no test images")
    main(**vars(parser.parse_args()))
