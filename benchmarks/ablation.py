"""What each tuned constant earns: the figures with that one constant changed.

Only training images are used. Each constant is tried on the suite where it matters most.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np

from edge_cl import Extractor, Learner
from edge_cl.arrays import Array
from edge_cl.demo import PARTS, Light, Pose, photograph

from .data import DataSet, accuracy, argument_parser, print_table, resnet_features, teach
from .field import SETS, Field, Figures, answer_figures, passed, percent, rejection_figures

CLASSES = 12  # of each real set, to keep a run short

CHANGES: dict[str, list[tuple[str, object]]] = {
    "cameras": [
        ("extractors.extractor.VIEW_WEIGHTS", {}),
        ("methods.residual.train.DEFAULT_STEPS", 0),
        ("methods.residual.train.LEARNING_RATE", 0.05),
        ("methods.residual.train.WEIGHT_PRIOR", 4),
        ("methods.training_set.MAX_WORTH", 5),
        ("methods.training_set.TWIN", 0.2),
        ("methods.training_set.SHIFT_WEIGHT", 0),
        ("methods.residual.packing.NOISE_SHARE", 2),
        ("methods.residual.packing.SHRINKAGE", 0),
        ("decision.SPAN_WEIGHT", 0),
        ("decision.FAR_MARGIN", 99),
        ("decision.FAR_FROM", -9),
        ("decision.STEEP", 1),
        ("calibration.USUAL_DEVIATION", 0.6),
        ("calibration.PRIOR_IMAGES", 30),
        ("calibration.OWN_POWER", 0),
        ("calibration.SPAN_POWER", 0),
        ("calibration.SATURATION", 1000),
        ("calibration.MEMORY", 0),
    ],
    "vectors": [
        ("methods.residual.score.TRUST", 0),
        ("methods.residual.score.TRUST_IMAGES", 0),
        ("methods.residual.score.TRUST_VARIANCE", 0),
        ("methods.residual.score.SHORTLIST", 2),
        ("methods.residual.score.SHORTLIST_MARGIN", 0),
        ("methods.residual.train.GAIN_PRIOR", 1),
        ("methods.residual.packing.MIN_SHRINKAGE", 1),
        ("calibration.SHARPNESS_MEMORY", 0),
    ],
    "bursts": [("methods.training_set.BURST", 0), ("calibration.BURST_MARGIN", 0)],
    "pool": [
        ("methods.residual.unlabeled.ROUNDS", 1),
        ("methods.residual.unlabeled.SHARPNESS", 15),
        ("methods.residual.unlabeled.WORTH", 1),
        ("methods.residual.unlabeled.COVERAGE_POWER", 0),
    ],
    "additions": [("calibration.FADING", 1), ("methods.residual.fit.LATE_WEIGHT", 0)],
}


class Suites:
    def __init__(self, data: Path) -> None:
        self.field, self.cifar = Field(data), resnet_features(data).for_tuning()

    def split(self, name: str) -> tuple[dict[str, list], Array, Array]:
        images: DataSet = self.field.images(name).folds(3)[1]
        labels = list(dict.fromkeys(images.train_labels.tolist()))[:CLASSES]
        asked = np.isin(images.test_labels, labels)
        lessons = {label: [*images.train[images.train_labels == label]] for label in labels}
        return lessons, self.embedded(tuple(images.test[asked])), images.test_labels[asked]

    @cache  # noqa: B019
    def embedded(self, files: tuple[Path, ...]) -> Array:
        return self.field.extractor.embed(list(files))

    def cameras(self) -> Figures:
        """Means over the real sets: with every other class taught, then with all."""
        rows = []
        for name, other in zip(SETS, SETS[1:] + SETS[:1], strict=True):
            lessons, x, labels = self.split(name)
            first = ["good"] if "good" in lessons else list(lessons)[::2]
            learner = self.field.taught({label: lessons.pop(label) for label in first})
            found = rejection_figures([*map(learner.predictor(), x)], np.isin(labels, first))
            unrelated = [*map(learner.predictor(), self.split(other)[1][::3])]
            answers = [*map(self.field.taught(lessons, learner).predictor(), x)]
            rows.append(
                {
                    "nearest right": answer_figures(answers, labels)["nearest right"],
                    **{
                        key: found[key] for key in ("taught accepted", "untaught rejected", "AUROC")
                    },
                    "unrelated rejected": percent(~passed(unrelated)),
                }
            )
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def vectors(self) -> Figures:
        """50 CIFAR classes as ResNet-34 features, of 20 and 200 images in turn."""
        task = self.cifar.task(shots=lambda place: 20 if place % 2 else 200).first(50)
        learner = teach(Learner.create(None, Extractor.vectors(512)), task.lessons)
        found = answer_figures(learner.predict_many(task.x), task.y.astype(str))
        return {key: found[key] for key in ("nearest right", "confidence")}

    def pool(self) -> Figures:
        """50 such classes of 5 images, then 60 unlabeled images of each of 25."""
        task = self.cifar.task(shots=65).first(50)
        learner = teach(Learner.create(None, Extractor.vectors(512)), [x[:5] for x in task.lessons])
        learner.learn_unlabeled(np.vstack([x[5:] for x in task.lessons[:25]]))
        return {"nearest right": accuracy(learner, task)}

    def bursts(self) -> Figures:
        """Rendered parts, taught from 8 frames of one pose, and asked turned and in other light."""
        chance, learner = np.random.default_rng(0), Learner.create(None, self.field.extractor)
        parts, lamp = list(PARTS)[:6], Light.random(np.random.default_rng(1))
        for part in parts:
            frames = [photograph(part, Pose(0, 0, 0, 0.82), lamp, chance) for _ in range(8)]
            learner.learn_class(frames, part)
        poses = [Pose(turn, 0.1 * turn, 0, 0.82) for turn in np.linspace(-0.5, 0.5, 10)]
        later = [photograph(p, pose, Light.random(chance), chance) for p in parts for pose in poses]
        return {"accepted": self.field.accepted(learner, later)}

    def additions(self) -> Figures:
        """Digits come into a nearly full model, from 5 images and then one at a time."""
        learner = Learner.create(None, self.field.extractor, budget="256KiB", max_classes=25)
        self.field.taught(self.split("grocery")[0], learner)
        lessons, x, labels = self.split("meter")
        self.field.taught({label: images[:5] for label, images in lessons.items()}, learner)
        for number in range(5, 12):
            self.field.taught(
                {label: [images[number]] for label, images in lessons.items()}, learner
            )
        found = answer_figures([*map(learner.predictor(), x)], labels)
        return {key: found[key] for key in ("nearest right", "accepted")}


@contextmanager
def changed(constant: str, value: object) -> Iterator[object]:
    """In its own module and in those that import it. Gives the default."""
    module, name = constant.rsplit(".", 1)
    default = getattr(import_module(f"edge_cl.{module}"), name)
    with ExitStack() as stack:
        for path, user in list(sys.modules.items()):
            if path.startswith("edge_cl.") and getattr(user, name, None) is default:
                stack.enter_context(patch.object(user, name, value))
        yield default


def rows(run: Callable[[], Figures], changes: list[tuple[str, object]]) -> Iterator[list[object]]:
    for constant, value in changes:
        with changed(constant, value) as default:
            yield [f"`{constant.rsplit('.', 1)[1]}`", f"{default} → {value}", *run().values()]


def main(data: Path, only: list[str]) -> None:
    suites = Suites(data)
    for name in only:
        run = getattr(suites, name)
        usual = run()
        print_table(
            [name, "Change", *usual], [["Defaults", "", *usual.values()], *rows(run, CHANGES[name])]
        )


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CHANGES, default=CHANGES)
    main(**vars(parser.parse_args()))
