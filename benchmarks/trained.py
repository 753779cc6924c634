"""Extractors trained on 50 classes of CIFAR-100, which then serve 50 more, one by one.

The protocol is that of Hocquet (2021), section 6.3. Training takes an hour of one core for each,
and goes on where it stopped.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from edge_cl import Extractor
from edge_cl.export.presets import cache_folder
from edge_cl.export.training import train_extractor

from .data import Task, argument_parser, nearest, new_learner, print_table, teach

BASE = 50
ORDER_SEED = 1993  # the order of classes in iCaRL and PODNet
EPOCHS = {"glow": 32, "resnet32": 43}  # which take the same time
HEADS = {"residual": "1MiB", "independent_coupling": "8MiB"}


def trained(architecture: str, classes: list[Path], bfloat16: bool) -> tuple[Extractor, float]:
    """With the processor's minutes that it took."""
    output = cache_folder() / f"cifar50-{architecture}.onnx"
    clock = output.with_suffix(".seconds")
    if not output.exists():
        cache_folder().mkdir(parents=True, exist_ok=True)
        start = time.process_time() - (float(clock.read_text()) if clock.exists() else 0)
        train_extractor(
            {folder.name: folder for folder in classes[:BASE]},
            output,
            architecture=architecture,
            epochs=EPOCHS[architecture],
            bfloat16=bfloat16,
            progress=lambda step: step.saved and clock.write_text(str(time.process_time() - start)),
        )
    return Extractor.load(output, threads=1), float(clock.read_text()) / 60


def rows(data: Path, only: list[str], bfloat16: bool) -> Iterator[list[object]]:
    folders = sorted(data.glob("cifar100/train/*"))
    classes = [folders[i] for i in np.random.RandomState(ORDER_SEED).permutation(len(folders))]
    for architecture in only:
        extractor, minutes = trained(architecture, classes, bfloat16)
        tests = [extractor.embed(data / "cifar100/test" / folder.name) for folder in classes]
        labels = np.repeat(range(len(tests)), list(map(len, tests)))
        task = Task(list(map(extractor.embed, classes)), np.vstack(tests), labels)
        for method, budget in HEADS.items():
            learner = teach(new_learner(task, method=method, budget=budget), task.lessons[:BASE])
            scores = []
            for count in range(BASE, len(classes) + 1):
                seen = task.first(count)
                scores.append(100 * np.mean(nearest(learner, seen.x) == seen.y))
                teach(learner, task.lessons[count : count + 1], count)
            run = [architecture, EPOCHS[architecture], round(minutes), f"{method}, {budget}"]
            yield [*run, scores[0], scores[-1], float(np.mean(scores[1:]))]


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=EPOCHS, default=list(EPOCHS))
    parser.add_argument("--bfloat16", action="store_true")
    torch.set_num_threads(1)
    header = ["Extractor", "Epochs", "Minutes", "Head", "50 classes", "100 classes", "Mean"]
    print_table(header, rows(**vars(parser.parse_args())))
