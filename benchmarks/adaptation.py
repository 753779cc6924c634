"""Adapting the default extractor to two new domains in turn, with and without distillation."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from edge_cl import Extractor
from edge_cl.arrays import Array
from edge_cl.export import default_extractor
from edge_cl.export.training import adapt_extractor

from .data import (
    DataSet,
    Task,
    accuracy,
    argument_parser,
    image_paths,
    new_learner,
    print_table,
    teach,
)

SHOTS, TESTED, UNLABELED = 20, 2000, 1024
METHODS = {
    "CaSSLe": {},
    "Plain": {"distillation": 0},
    "Plain at a fifth of the rate": {"distillation": 0, "learning_rate": 3e-5},
}


@dataclass(frozen=True)
class Domain:
    lessons: list[Array]
    test: Array
    labels: Array
    unlabeled: Array  # neither taught nor tested

    @classmethod
    def of(cls, data: DataSet, classes: int, camera=lambda pixels: pixels) -> "Domain":
        def read(files: Array) -> Array:
            return camera(np.stack([np.asarray(Image.open(f).convert("RGB")) for f in files]))

        task, rng = data.task().first(classes), np.random.default_rng(0)
        rest = rng.permutation(np.concatenate([files[SHOTS:] for files in task.lessons]))
        asked = rng.permutation(len(task.x))[:TESTED]
        lessons = [read(files[:SHOTS]) for files in task.lessons]
        return cls(lessons, read(task.x[asked]), task.y[asked], read(rest[:UNLABELED]))

    def score(self, extractor: Extractor) -> float:
        task = Task(
            list(map(extractor.embed, self.lessons)), extractor.embed(self.test), self.labels
        )
        return accuracy(teach(new_learner(task), task.lessons), task)


def at_night(pixels: Array) -> Array:
    """A quarter of the light, under haze, with a sensor's noise."""
    rng = np.random.default_rng(int(pixels.sum()))
    return rng.normal(pixels / 4 + 20, 3).clip(0, 255).astype(np.uint8)


def domains(data: Path, tuning: bool) -> dict[str, Domain]:
    cifar, mnist = image_paths(data / "cifar100"), image_paths(data / "mnist")
    if tuning:
        cifar, mnist = cifar.for_tuning(), mnist.for_tuning()
    return {
        "Photos": Domain.of(cifar, 40),
        "Night": Domain.of(cifar, 40, at_night),
        "Digits": Domain.of(mnist, 10),
    }


def rows(found: dict[str, Domain], folder: Path, bfloat16: bool) -> Iterator[list[object]]:
    yield ["`fast`", *(domain.score(default_extractor("fast")) for domain in found.values())]
    for method, options in METHODS.items():
        source = "fast"
        for stage in ("Night", "Digits"):
            output, images = folder / f"{method} {stage}.onnx", found[stage].unlabeled
            source = adapt_extractor(
                source, images, output, bfloat16=bfloat16, **options
            ).checkpoint
            extractor = Extractor.load(output)
            yield [f"{method}, after {stage}", *(each.score(extractor) for each in found.values())]


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="test on held-out training images")
    parser.add_argument("--bfloat16", action="store_true")
    args = parser.parse_args()
    chosen = domains(args.data, args.tuning)
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Extractor", *chosen], rows(chosen, Path(scratch), args.bfloat16))
