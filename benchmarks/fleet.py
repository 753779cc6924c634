"""Combining what five devices have learned, and migrating from the preset `fast` to the default."""

import random
import tempfile
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np

from edge_cl import Learner
from edge_cl.export import default_extractor
from edge_cl.migration import migrate

from .data import (
    Remembering,
    Task,
    accuracy,
    argument_parser,
    image_paths,
    new_learner,
    print_table,
    resnet_features,
)

DEVICES, SHARED, OWN, LESSON = 5, 10, 2, 20
Rows = Iterator[list[object]]


def combined(task: Task, folder: Path, seed: int, **settings: object) -> tuple[float, float]:
    """The accuracy of one device that had every lesson, and that of the fleet's worst."""
    one = new_learner(task, **settings)
    for place in range(SHARED):
        one.learn_class(task.lessons[place][:LESSON], str(place))
    paths = [folder / f"{number}.ecl" for number in range(DEVICES)]
    for path in paths:
        one.save_copy(path)
    devices = list(map(Learner.open, paths))
    for number, device in enumerate(devices):
        images = slice((number + 1) * LESSON, (number + 2) * LESSON)
        for place in (*range(SHARED), *range(SHARED + OWN * number, SHARED + OWN * (number + 1))):
            for learner in (one, device):
                learner.learn_class(task.lessons[place][images], str(place))
    pairs, chance = list(permutations(range(DEVICES), 2)), random.Random(seed)
    while sum(
        len(devices[a].merge(paths[b], on_conflict="combine"))
        for a, b in chance.sample(pairs, len(pairs))
    ):
        pass
    return accuracy(one, task), min(accuracy(device, task) for device in devices)


def combining(data: Path, seeds: int) -> Rows:
    cifar, classes = resnet_features(data), SHARED + OWN * DEVICES
    for budget, most in (("1MiB", 100), ("64KiB", classes)):
        results = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                task = cifar.task(seed).first(classes)
                results.append(combined(task, Path(folder), seed, budget=budget, max_classes=most))
        yield [f"{budget}, room for {most}", *np.mean(results, axis=0).tolist()]


def migrating(data: Path, name: str, folder: Path) -> Rows:
    task = image_paths(data / name).task()
    source, target = (Remembering(default_extractor(preset), {}) for preset in ("fast", None))
    lessons = {str(place): sorted(files) for place, files in enumerate(task.lessons)}
    old = Learner.create(folder / "old.ecl", source)
    for label, files in lessons.items():
        old.learn_class(files, label)

    def measured(way: str, learner: Learner) -> list[object]:
        assert learner.class_ids == old.class_ids
        answers = learner.predict_many(task.x)
        right = [
            answer.nearest == str(place) for answer, place in zip(answers, task.y, strict=True)
        ]
        accepted = [answer.label is not None for answer in answers]
        return [name, way, 100 * float(np.mean(right)), 100 * float(np.mean(accepted))]

    yield measured("The old model", old)
    every = list(lessons.values())
    for way, options in {
        "Images": {"images": lessons},
        "Unlabeled": {"unlabeled": [file for files in every for file in files]},
        "Unlabeled, of half the classes": {"unlabeled": [f for files in every[::2] for f in files]},
    }.items():
        new = folder / f"{way}.ecl"
        migrate(folder / "old.ecl", target, new, extractor=source, **options)
        yield measured(way, Learner.open(new, target))


def main(data: Path, only: list[str], seeds: int) -> None:
    if "combine" in only:
        print_table(["Model", "One device", "The worst of five"], combining(data, seeds))
    for name in (name for name in only if name != "combine"):
        with tempfile.TemporaryDirectory() as folder:
            header = ["Data", "Model", "Top-1", "Accepted"]
            print_table(header, migrating(data, name, Path(folder)))


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=["combine", "grocery", "eth80"])
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
