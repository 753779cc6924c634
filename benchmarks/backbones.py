"""Exported networks side by side: size, time, and accuracy when taught 10 images a class.

The exports, their features and the results stay in the cache folder, so a run can be resumed.
"""

import shelve
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from edge_cl import Extractor, Learner
from edge_cl.export import export_extractor
from edge_cl.export.presets import PRESETS

from .data import (
    REAL_SETS,
    Remembering,
    Saved,
    Task,
    accuracy,
    argument_parser,
    image_paths,
    print_table,
    teach,
)

SHOTS = 10
# A column's set, the model's budget, and the most test images.
COLUMNS = [
    *((name, "1MiB", 400) for name in REAL_SETS),
    ("cifar100", "1MiB", 1000),
    ("cifar100", "64KiB", 1000),
]
EXPORTS = [
    ("camera", {}),
    ("fast", {}),
    ("fast", {"width": 256}),
    ("accurate", {}),
    ("mobilenetv3_small_100.lamb_in1k", {}),
    ("mobilenetv3_small_100.lamb_in1k", {"views": True}),
    ("efficientnet_b0.ra_in1k", {}),
    ("resnet18.tv_in1k", {}),
    ("vit_small_patch14_dinov2.lvd142m", {"size": 112}),
]


def task_of(folder: Path, tested: int) -> Task:
    task = image_paths(folder).task(shots=SHOTS)
    asked = np.random.default_rng(0).permutation(len(task.x))[:tested]
    return Task(list(map(sorted, task.lessons)), task.x[asked], task.y[asked])


def export(data: Path, source: str, options: dict, file: Path) -> list[object]:
    """`--width` is fitted to the lessons of all the sets."""
    tasks = [task_of(data / name, 0) for name in (*REAL_SETS, "cifar100")]
    images = [image for task in tasks for lesson in task.lessons for image in lesson]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    done = export_extractor(source, file, images=images, **options)
    return [done.dim, done.file_bytes / 2**20, f"{done.multiply_adds / 1e6:,.0f}"]


def milliseconds(extractor: Extractor, image: Path) -> float:
    """Of the processor's time, without decoding or resizing."""
    pixels, times = extractor.embed_one(image).source, []
    for _ in range(20):
        start = time.process_time()
        extractor.embed_one(pixels)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def score(extractor: Extractor, folder: Path, budget: str, tested: int) -> float:
    task = task_of(folder, tested)
    return accuracy(teach(Learner.create(None, extractor, budget=budget), task.lessons), task)


def rows(data: Path, only: list[str], again: bool) -> Iterator[list[object]]:
    for source, options in EXPORTS:
        if source not in only:
            continue
        flags = (f"--{key} {value}".removesuffix(" True") for key, value in options.items())
        name = " ".join([source, *flags])
        version = PRESETS[source].identity[:8] if source in PRESETS else ""
        saved = partial(Saved, "backbones", name, version)
        file = saved().file.with_suffix(".onnx")
        row = [f"`{name}`", *saved().get(partial(export, data, source, options, file))]
        network = Extractor.load(file, threads=1)
        row.append(milliseconds(network, image_paths(data / "flowers").test[0]))
        with shelve.open(file.with_suffix(".features")) as features:
            extractor = Remembering(network, features)
            for data_set, budget, tested in COLUMNS:
                result = saved(data_set, budget)
                if again:
                    result.forget()
                row.append(result.get(partial(score, extractor, data / data_set, budget, tested)))
        yield row


if __name__ == "__main__":
    sources = list(dict.fromkeys(source for source, _ in EXPORTS))
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=sources, default=sources)
    parser.add_argument("--again", action="store_true", help="teach anew, from the saved features")
    header = ["`edge-cl export`", "Features", "MiB", "Million multiply-adds", "ms"]
    header += [f"{name}, {budget}".removesuffix(", 1MiB") for name, budget, _ in COLUMNS]
    print_table(header, rows(**vars(parser.parse_args())))
