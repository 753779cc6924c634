"""Accuracy on real cameras' images and on CIFAR-100, beside peers tuned on training images.

Each result is saved in the cache folder as it comes, and is not measured again. So a run can be
stopped and resumed, and the tables and the plot show all that has been measured so far.
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from edge_cl import Learner
from edge_cl.export import default_extractor
from edge_cl.export.presets import DEFAULT_PRESET, PRESETS

from .data import (
    REAL_SETS,
    DataSet,
    Remembering,
    Saved,
    argument_parser,
    extracted_features,
    image_paths,
    nearest,
    new_learner,
    print_table,
    resnet_features,
    teach,
)
from .peers import PEERS
from .plot import OURS, SHOTS, TITLES, Results, draw

RESNET = "cifar100_resnet34"
CIFAR_SETS = ("cifar100", RESNET)
SETS = (*REAL_SETS, *CIFAR_SETS)
NO_STEPS = f"{OURS}, steps=0"
# The settings of our learners. The default budget is 1 MiB.
SMALLER = {f"{OURS}, {budget}": {"budget": budget} for budget in ("256KiB", "64KiB")}
LEARNERS = {OURS: {}, **SMALLER, NO_STEPS: {"steps": 0}}
FOLDS = 3


@dataclass(frozen=True)
class Case:
    folder: Path  # of the data set
    preset: str
    learner: str
    shots: int | None
    draw: int  # which picks the images and the order of the classes

    @property
    def saved(self) -> Saved:
        return self._saved(self.draw)

    @property
    def features(self) -> DataSet:
        if self.folder.name == RESNET:
            return resnet_features(self.folder.parent)
        return extracted_features(self.folder, self.preset)

    def measure(self) -> tuple[float, int]:
        """The accuracy, and the bytes that are needed to go on learning."""
        if self.learner in LEARNERS:
            return self._ours(**LEARNERS[self.learner])
        peer, task = PEERS[self.learner], self.features.task(self.draw, self.shots)
        settings = self._saved("settings").get(self._tuned)
        return peer.accuracy(task, settings), peer.state_bytes(task.lessons)

    def _ours(self, steps: int | None = None, **settings: str) -> tuple[float, int]:
        task = self.features.task(self.draw, self.shots)
        if self.folder.name == RESNET:
            learner, lessons = new_learner(task, **settings), task.lessons
        else:  # From the same images' files, in the order of their folder, as users teach.
            learner = Learner.create(None, _extractor(self.folder, self.preset), **settings)
            lessons = list(
                map(sorted, image_paths(self.folder).task(self.draw, self.shots).lessons)
            )
        teach(learner, lessons, steps=steps)
        return 100 * np.mean(nearest(learner, task.x) == task.y), learner.memory_report().file_bytes

    def _tuned(self) -> dict:
        data = self.features
        splits = data.folds(FOLDS) if self.folder.name in REAL_SETS else [data.for_tuning()]
        tasks = [split.task(seed, self.shots) for seed, split in enumerate(splits)]
        views = {} if self.folder.name == RESNET else default_extractor(self.preset).views
        return PEERS[self.learner].best_settings(tasks, list(views.values()))

    def _saved(self, what: object) -> Saved:
        identity = "" if self.folder.name == RESNET else PRESETS[self.preset].identity[:8]
        shots = self.shots if self.shots and self.shots < _largest_class(self.folder) else None
        return Saved("accuracy", self.folder.name, identity, self.learner, shots, what)


@cache
def _largest_class(folder: Path) -> int:
    data = resnet_features(folder.parent) if folder.name == RESNET else image_paths(folder)
    return max(Counter(data.train_labels).values())


@cache
def _extractor(folder: Path, preset: str) -> Remembering:
    files, features = image_paths(folder).train, extracted_features(folder, preset).train
    return Remembering(default_extractor(preset), dict(zip(map(str, files), features, strict=True)))


def cases(folder: Path, preset: str, draws: int) -> Iterator[Case]:
    real = folder.name in REAL_SETS
    for shots in reversed(SHOTS):
        variants = [] if shots else [NO_STEPS] if real else [*SMALLER, NO_STEPS]
        presets = dict.fromkeys([OURS, *variants], preset)
        presets |= {name: p.preset or preset for name, p in PEERS.items() if real or not p.preset}
        for learner, its_preset in presets.items():
            # With all images only the order is drawn, which matters little to CIFAR or to peers.
            for number in range(draws if shots or (real and learner in LEARNERS) else 1):
                yield Case(folder, its_preset, learner, shots, number)


def collected(all_cases: list[Case]) -> Results:
    """Means over the draws, where all of them have been measured."""
    results = {}
    for key, group in groupby(all_cases, lambda c: (c.folder.name, c.learner, c.shots)):
        found = [case.saved.read() for case in group]
        if all(found):
            results[key] = tuple(np.mean(found, axis=0))
    for learner in (*LEARNERS, *PEERS):
        for shots in SHOTS:
            found = [results.get((name, learner, shots)) for name in REAL_SETS]
            if all(found):
                results["mean", learner, shots] = tuple(np.mean(found, axis=0))
    return results


def report(results: Results) -> None:
    def table(title: str, columns: dict[str, tuple[str, int | None, int]]) -> None:
        """A column is a set, the images a class, and the part of the result that it shows."""
        measured, rows = {(name, shots) for name, _, shots in results}, []
        columns = {heading: column for heading, column in columns.items() if column[:2] in measured}
        for learner in (*LEARNERS, *PEERS):
            found = [(results.get((name, learner, n)), part) for name, n, part in columns.values()]
            cells = ["" if r is None else f"{r[1]:,.0f}" if part else r[0] for r, part in found]
            if any(cells):
                rows.append([learner, *cells])
        print_table([title, *columns], rows)

    for shots in reversed(SHOTS):
        table(f"{shots or 'All'} images", {name: (name, shots, 0) for name in (*REAL_SETS, "mean")})
    for name in CIFAR_SETS:
        columns = {f"{shots or 'All'} images": (name, shots, 0) for shots in SHOTS}
        table(TITLES[name], columns | {"Bytes": (name, None, 1)})


def main(
    data: Path, only: list[str], measure: str, again: bool, preset: str, draws: int, plot: Path
) -> None:
    all_cases = [case for name in SETS for case in cases(data / name, preset, draws)]
    learners = {"all": {*LEARNERS, *PEERS}, "ours": LEARNERS, "peers": PEERS, "none": ()}[measure]
    chosen = [c for c in all_cases if c.folder.name in only and c.learner in learners]
    for case in chosen:
        if again and case.learner in LEARNERS:
            case.saved.forget()
    for case in chosen:
        if not case.saved.read():
            accuracy, _ = case.saved.get(case.measure)
            print(
                f"{time.process_time():.0f} s: {case.saved.file.stem}: {accuracy:.1f}",
                file=sys.stderr,
            )
    report(results := collected(all_cases))
    draw(results, plot)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS, help="the sets to measure")
    parser.add_argument("--measure", choices=("all", "ours", "peers", "none"), default="all")
    parser.add_argument("--again", action="store_true", help="drop edge-cl's results on those sets")
    parser.add_argument("--preset", choices=PRESETS, default=DEFAULT_PRESET)
    parser.add_argument("--draws", type=int, default=3, help="of images and class orders")
    parser.add_argument("--plot", type=Path, default=Path("docs/accuracy.svg"))
    main(**vars(parser.parse_args()))
