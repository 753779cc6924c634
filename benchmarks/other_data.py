"""Accuracy from images: flowers and MNIST beside tuned peers, and the thesis's own results."""

from pathlib import Path

import numpy as np

from edge_cl import Learner
from edge_cl.export import default_extractor

from .data import (
    accuracy,
    argument_parser,
    extracted_features,
    image_paths,
    new_learner,
    print_table,
    raw_pixels,
    resnet_features,
    teach,
)
from .peers import PEERS, best_settings

INCREMENTAL = {name: peer for name, peer in PEERS.items() if peer.incremental}


def against_peers(folder: Path, shots: int | None, draws: int) -> list[object]:
    """The same seed draws the same images as paths for edge-cl and as features for the peers."""
    extractor, images, features = (
        default_extractor(),
        image_paths(folder),
        extracted_features(folder),
    )
    tasks = [images.task(seed, shots) for seed in range(draws)]
    row = [np.mean([accuracy(teach(Learner.create(None, extractor), t.lessons), t) for t in tasks])]
    tasks = [features.task(seed, shots) for seed in range(draws)]
    tuning = [features.for_tuning().task(seed, shots) for seed in range(draws)]
    for peer in INCREMENTAL.values():
        settings = best_settings(peer, tuning)
        row.append(np.mean([peer.accuracy(task, settings()) for task in tasks]))
    return [folder.name, shots or "all", *row]


def presets(data: Path) -> list[list[object]]:
    """The usual pipeline is streaming LDA on the float backbone, which is the accurate preset."""
    rows, lda = (
        [["edge-cl, fast"], ["edge-cl, accurate"], ["streaming LDA, float"]],
        "streaming LDA",
    )
    for folder in (data / "cifar100", data / "flowers"):
        task, features = image_paths(folder).task(), extracted_features(folder, "accurate")
        for row, preset in zip(rows, ("fast", "accurate"), strict=False):
            learner = teach(Learner.create(None, default_extractor(preset)), task.lessons)
            row.append(accuracy(learner, task))
        settings = best_settings(PEERS[lda], [features.for_tuning().task()])
        rows[2].append(PEERS[lda].accuracy(features.task(), settings()))
    return rows


def thesis(data: Path) -> list[tuple[str, float]]:
    rows, method = [], "independent_coupling"
    mnist, cifar = raw_pixels(data / "mnist").task(), resnet_features(data).task()
    for name, budget in ((method, "2MiB"), (method, "128KiB"), ("residual", "2MiB")):
        learner = new_learner(mnist, method=name, budget=budget, max_classes=10)
        rows.append(
            (f"{name}, MNIST pixels, {budget}", accuracy(teach(learner, mnist.lessons), mnist))
        )
    learner = teach(new_learner(cifar, method=method, budget="8MiB"), cifar.lessons)
    groupings = [np.random.default_rng(seed).permutation(100).reshape(10, 10) for seed in range(5)]
    tasks = [accuracy(learner, cifar, list(group)) for group in np.vstack(groupings)]
    return [*rows, (f"{method}, CIFAR-100 as 10 tasks of 10, 8MiB", np.mean(tasks))]


def main(data: Path) -> None:
    print_table(["1 MiB, all images", "CIFAR-100", "Flowers"], presets(data))
    cases = [("flowers", 5, 10), ("flowers", 20, 10), ("flowers", None, 3)]
    cases += [("mnist", 5, 5), ("mnist", 20, 5), ("mnist", None, 1)]
    print_table(
        ["Data", "Images a class", "edge-cl", *INCREMENTAL],
        (against_peers(data / name, shots, draws) for name, shots, draws in cases),
    )
    print_table(["Case", "Accuracy"], thesis(data))


if __name__ == "__main__":
    main(**vars(argument_parser(__doc__).parse_args()))
