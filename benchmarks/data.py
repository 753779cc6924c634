"""Data sets as features, and learners taught from them."""

import argparse
import hashlib
import json
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from edge_cl import Extractor, Learner, Prediction
from edge_cl.arrays import Array
from edge_cl.export import default_extractor
from edge_cl.export.presets import cache_folder
from edge_cl.extractors.extractor import DEFAULT_FRAMING, Embedded
from edge_cl.flows.features import prepare
from edge_cl.inputs.images import Framing, to_pixels

REAL_SETS = ("meter", "grocery", "eth80", "tiles", "flowers")
Shots = int | Callable[[int], int] | None  # images a class: a number, one for each class, or all


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder of docs/accuracy.md")
    return parser


@dataclass(frozen=True)
class Task:
    """Classes in the order in which they are taught. The label of each is its place."""

    lessons: list[Array]
    x: Array
    y: Array

    def first(self, classes: int) -> "Task":
        return Task(self.lessons[:classes], self.x[self.y < classes], self.y[self.y < classes])


@dataclass(frozen=True)
class DataSet:
    train: Array  # features, or paths of images
    train_labels: Array
    test: Array
    test_labels: Array

    def task(self, seed: int = 0, shots: Shots = None) -> Task:
        """The seed picks the order of the classes and the images of each."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(np.unique(self.train_labels))
        lessons = []
        for place, label in enumerate(order):
            rows = rng.permutation(np.flatnonzero(self.train_labels == label))
            lessons.append(self.train[rows[: shots(place) if callable(shots) else shots]])
        places = {label: place for place, label in enumerate(order)}
        return Task(lessons, self.test, np.array([places[label] for label in self.test_labels]))

    def for_tuning(self) -> "DataSet":
        """With a part of the training images standing in for the test images."""
        share = 3 if len(self.train) < 1000 else 10
        held = np.random.default_rng(0).permutation(len(self.train)) % share == 0
        return self._holding_out(held)

    def folds(self, count: int) -> list["DataSet"]:
        """Each holds out one run of every class, since neighbouring files are often near twins."""
        runs = np.zeros(len(self.train), int)
        for label in np.unique(self.train_labels):
            rows = np.flatnonzero(self.train_labels == label)
            runs[rows] = np.arange(len(rows)) * count // len(rows)
        return [self._holding_out(runs == run) for run in range(count)]

    def _holding_out(self, held: Array) -> "DataSet":
        x, y = self.train, self.train_labels
        return DataSet(x[~held], y[~held], x[held], y[held])


@cache
def image_paths(folder: Path) -> DataSet:
    parts = []
    for split in ("train", "test"):
        files = sorted(folder.glob(f"{split}/*/*"))
        parts += [np.array(files), np.array([file.parent.name for file in files])]
    return DataSet(*parts)


@cache
def resnet_features(data: Path) -> DataSet:
    return DataSet(**np.load(data / "cifar100_resnet34.npz"))


@cache
def extracted_features(folder: Path, preset: str | None = None) -> DataSet:
    extractor, images = default_extractor(preset), image_paths(folder)
    file = cache_folder() / f"{folder.name}-{extractor.identity[:8]}.npz"
    if not file.exists():
        np.savez(file, train=extractor.embed(images.train), test=extractor.embed(images.test))
    saved = np.load(file)
    return DataSet(saved["train"], images.train_labels, saved["test"], images.test_labels)


@cache
def raw_pixels(folder: Path) -> DataSet:
    def read(files: Array) -> Array:
        return np.stack([np.asarray(Image.open(file), np.float32).ravel() for file in files])

    images = image_paths(folder)
    return DataSet(read(images.train), images.train_labels, read(images.test), images.test_labels)


class Remembering(Extractor):
    """An extractor that runs its network once for each file, and for each altered copy."""

    def __init__(self, extractor: Extractor, known: MutableMapping[str, Array]) -> None:
        vars(self).update(vars(extractor.with_threads(1)), known=known)

    def embed_one(self, image: object, framing: Framing = DEFAULT_FRAMING) -> Embedded:
        pixels = to_pixels(image, self._network.resizer, framing)
        key = str(image) if isinstance(image, Path) else hashlib.sha1(pixels.tobytes()).hexdigest()
        if key not in self.known:
            self.known[key] = super().embed_one(pixels).features
        return Embedded(pixels, self.known[key])


class Saved:
    """One result in the cache folder, so that a long benchmark can stop and go on."""

    def __init__(self, benchmark: str, *case: object) -> None:
        self.file = cache_folder() / benchmark / f"{'; '.join(map(str, case))}.json"

    def read(self) -> object:
        return json.loads(self.file.read_text()) if self.file.exists() else None

    def get(self, measure: Callable[[], object]) -> object:
        if not self.file.exists():
            result = json.dumps(measure())
            self.file.parent.mkdir(parents=True, exist_ok=True)
            self.file.write_text(result)
        return self.read()

    def forget(self) -> None:
        self.file.unlink(missing_ok=True)


def new_learner(task: Task, **settings: object) -> Learner:
    return Learner.create(None, Extractor.vectors(task.x.shape[1]), **settings)


def teach(learner: Learner, lessons: Sequence, start: int = 0, steps: int | None = None) -> Learner:
    for place, lesson in enumerate(lessons, start):
        learner.learn_class(lesson, str(place), steps=steps)
    return learner


def are_right(answers: list[Prediction], y: Array) -> Array:
    return np.array([int(answer.nearest) for answer in answers]) == y


def nearest(learner: Learner, x: Array) -> Array:
    """`x` holds features, even for a learner that takes images."""
    predictor = learner.predictor()
    if predictor.model.method == "residual":
        return np.array([int(predictor(row).nearest) for row in x])
    # The coupling methods run every flow, so a batch gives the same answers in far less time.
    batches = np.array_split(prepare(x, predictor.model.root, predictor.model.widths), len(x) // 32)
    among = np.arange(len(learner.labels))
    return np.concatenate([predictor.scorer.scores(b, among).argmin(axis=1) for b in batches])


def accuracy(learner: Learner, task: Task, among: Sequence[int] | None = None) -> float:
    """In percent; with `among`, of those classes' images among those classes."""
    asked = np.isin(task.y, task.y if among is None else among)
    labels = None if among is None else list(map(str, among))
    return 100 * are_right(learner.predict_many(task.x[asked], labels), task.y[asked]).mean()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
