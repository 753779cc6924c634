"""Accuracy on CIFAR-100 against bytes and against images a class, beside tuned peers.

Every peer's settings are chosen on a part of the training images. Results are kept in the cache
folder as they come, so a run can be resumed; delete accuracy-*.json there to measure afresh.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edge_cl.export.presets import cache_folder

from .data import (
    DataSet,
    Task,
    argument_parser,
    extracted_features,
    nearest,
    new_learner,
    print_table,
    resnet_features,
    teach,
)
from .peers import PEERS, Peer, best_settings
from .plot import draw

ORDERS = range(3)
STAGES = (20, 40, 60, 80, 100)
SHOTS = (5, 20, 100)
ALL = 500
BUDGETS = {  # the last of each is also run with fewer images
    "residual": ("64KiB", "128KiB", "256KiB", "4MiB", "1MiB"),
    "factorized_coupling": ("256KiB",),
    "independent_coupling": ("2MiB", "8MiB"),
}
FEATURES = {
    "ResNet-34": resnet_features,
    "default extractor": lambda data: extracted_features(data / "cifar100"),
}
Run = tuple[list[np.ndarray], int]  # at each stage, which test images were right; then the bytes


@dataclass(frozen=True)
class Result:
    features: str
    learner: str
    budget: str
    shots: int
    bytes: int
    final: float
    spread: float  # the standard deviation of `final` over the orders
    average: float  # over the stages
    forgetting: float  # a class's best earlier stage less its last, on average


def ours(task: Task, stages: tuple[int, ...], steps: int | None = None, **settings: str) -> Run:
    learner, right = new_learner(task, **settings), []
    for start, end in zip((0, *stages), stages, strict=False):
        teach(learner, task.lessons[start:end], start, steps)
        right.append(nearest(learner, task.first(end).x) == task.first(end).y)
    return right, learner.memory_report().file_bytes


def theirs(task: Task, stages: tuple[int, ...], peer: Peer, settings: Callable[[], dict]) -> Run:
    parts = list(map(task.first, stages))
    if peer.separable:
        whole = peer(task.lessons, task.x, **settings())
        scores = (whole[task.y < end, :end] for end in stages)
    else:
        scores = (peer(part.lessons, part.x, **settings()) for part in parts)
    right = [found.argmax(axis=1) == part.y for found, part in zip(scores, parts, strict=True)]
    return right, peer.state_bytes(task.lessons)


def measure(cifar: DataSet, shots: int, run: Callable[..., Run]) -> tuple:
    stages, rows = STAGES if shots == ALL else STAGES[-1:], []
    for task in (cifar.task(order, shots) for order in ORDERS):
        right, size = run(task, stages)
        by_class = np.full((len(stages), len(task.lessons)), np.nan)
        for row, end, answers in zip(by_class, stages, right, strict=True):
            row[:end] = 100 * np.bincount(task.first(end).y, answers) / np.bincount(task.y)[:end]
        earlier = by_class[:-1, : STAGES[-2]]
        lost = (np.nanmax(earlier, axis=0) - by_class[-1, : STAGES[-2]]) if len(earlier) else 0
        rows.append((by_class[-1].mean(), np.nanmean(by_class, axis=1).mean(), np.mean(lost)))
    final, average, forgetting = np.transpose(rows)
    return size, final.mean(), final.std(), average.mean(), forgetting.mean()


def contenders(cifar: DataSet, shots: int) -> Iterator[tuple[str, str, Callable[..., Run]]]:
    for method, budgets in BUDGETS.items():
        for budget in budgets if shots == ALL else budgets[-1:]:
            yield method, budget, partial(ours, method=method, budget=budget)
        if shots == ALL:
            run = partial(ours, method=method, budget=budgets[-1], steps=0)
            yield f"{method}, before Adam", budgets[-1], run
    tuning = cifar.for_tuning().task(0, shots)
    for name, peer in PEERS.items():
        settings = best_settings(peer, [tuning.first(40) if peer.separable else tuning])
        yield name, "", partial(theirs, peer=peer, settings=settings)


def main(data: Path, plot: Path, only: list[str]) -> None:
    results = []
    for features in only:
        cifar, file = FEATURES[features](data), cache_folder() / f"accuracy-{features}.json"
        kept = (
            {tuple(row[:4]): row for row in json.loads(file.read_text())} if file.exists() else {}
        )
        for shots in (ALL, *SHOTS):
            for learner, budget, run in contenders(cifar, shots):
                if (case := (features, learner, budget, shots)) not in kept:
                    kept[case] = [*case, *measure(cifar, shots, run)]
                    file.write_text(json.dumps(list(kept.values())))
                results.append(Result(*kept[case]))
        print(f"{features}:\n")
        report([result for result in results if result.features == features])
    draw(results, plot)


def report(results: list[Result]) -> None:
    print_table(
        ["Learner", "Budget", "Bytes", "Final", "±", "Average", "Forgetting"],
        [
            (r.learner, r.budget, f"{r.bytes:,}", r.final, r.spread, r.average, r.forgetting)
            for r in results
            if r.shots == ALL
        ],
    )
    names = dict.fromkeys(r.learner for r in results if r.shots != ALL)
    print_table(
        ["Images a class", *map(str, SHOTS)],
        [(n, *(r.final for r in results if r.learner == n and r.shots != ALL)) for n in names],
    )


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--plot", type=Path, default=Path("docs/accuracy.svg"))
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES)
    main(**vars(parser.parse_args()))
