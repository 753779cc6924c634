"""Exported networks side by side: size, time, and accuracy on CIFAR-100 from 30 images a class."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_cl import Extractor
from edge_cl.export import export_extractor

from .data import Task, accuracy, argument_parser, image_paths, new_learner, print_table, teach

SHOTS, TESTED = 30, 2000
BUDGETS = ("1MiB", "64KiB")
EXPORTS = [
    ("fast", {}),
    ("fast", {"width": 256}),
    ("fast", {"width": 256, "narrow_by": "select"}),
    ("accurate", {}),
    ("mobilenetv3_small_100.lamb_in1k", {}),
    ("mobilenetv3_large_100.ra_in1k", {}),
    ("efficientnet_b0.ra_in1k", {}),
    ("resnet18.tv_in1k", {}),
    ("vit_small_patch14_dinov2.lvd142m", {"size": 112}),
    ("vit_small_patch14_dinov2.lvd142m", {"size": 224}),
]


def rows(data: Path, folder: Path) -> Iterator[list[object]]:
    images = image_paths(data / "cifar100").task(shots=SHOTS)
    asked = np.random.default_rng(0).permutation(len(images.x))[:TESTED]
    for number, (source, options) in enumerate(EXPORTS):
        output = folder / f"{number}.onnx"
        done = export_extractor(source, output, images=np.concatenate(images.lessons), **options)
        embed = Extractor.load(output).embed
        task = Task(list(map(embed, images.lessons)), embed(images.x[asked]), images.y[asked])
        flags = (f"--{name.replace('_', '-')} {value}" for name, value in options.items())
        yield [
            f"`{' '.join([source, *flags])}`",
            done.dim,
            done.file_bytes / 2**20,
            f"{done.multiply_adds / 1e6:,.0f}",
            done.latency_ms,
            *(accuracy(teach(new_learner(task, budget=b), task.lessons), task) for b in BUDGETS),
        ]


if __name__ == "__main__":
    args = argument_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Source", "Features", "MiB", "Million multiply-adds", "ms", *BUDGETS]
        print_table(header, rows(args.data, Path(scratch)))
