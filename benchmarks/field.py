"""What happens to a device in the field, on real images, with default settings.

Figures are percentages. `tests/test_field.py` holds them to their bounds.
"""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score

from edge_cl import Learner, Prediction
from edge_cl.arrays import Array
from edge_cl.decision import threshold_for
from edge_cl.export import default_extractor

from .data import DataSet, Remembering, argument_parser, image_paths, print_table

SETS = ("meter", "grocery", "eth80", "tiles", "flowers")
Lessons = Mapping[str, Sequence]
Figures = dict[str, float]


def percent(truths: object) -> float:
    return 100 * float(np.mean(truths))


def passed(answers: list[Prediction]) -> Array:
    return np.array([answer.label is not None for answer in answers])


def lessons_of(images: DataSet, most: int | None = None) -> dict[str, list]:
    labels = dict.fromkeys(images.train_labels.tolist())
    return {label: [*images.train[images.train_labels == label][:most]] for label in labels}


def answer_figures(answers: list[Prediction], labels: Array) -> Figures:
    nearest = np.array([answer.nearest for answer in answers]) == labels
    return {
        "nearest right": percent(nearest),
        "label right": percent(nearest & passed(answers)),
        "accepted": percent(passed(answers)),
        "confidence": percent([answer.confidence for answer in answers]),
    }


def rejection_figures(answers: list[Prediction], taught: Array) -> Figures:
    novelty = np.array([answer.novelty for answer in answers])
    return {
        "taught accepted": percent(passed(answers)[taught]),
        "untaught rejected": percent(~passed(answers)[~taught]),
        "AUROC": 100 * roc_auc_score(~taught, novelty),
        **{f"at {r}": percent(novelty[taught] <= threshold_for(r)) for r in (0.5, 0.8, 0.99)},
    }


class Field:
    def __init__(self, data: Path) -> None:
        self.data, self.extractor = data, Remembering(default_extractor(), {})

    def images(self, name: str) -> DataSet:
        return image_paths(self.data / name)

    def taught(self, lessons: Lessons, learner: Learner | None = None) -> Learner:
        learner = learner or Learner.create(None, self.extractor)
        for label, images in lessons.items():
            learner.learn_class(images, label)
        return learner

    def accepted(self, learner: Learner, images: Sequence) -> float:
        return percent(passed(learner.predict_many(list(images))))

    def all_taught(self, name: str) -> Figures:
        """Then calibrated on five test images of each class, and asked the others."""
        images = self.images(name)
        learner, labels = self.taught(lessons_of(images)), images.test_labels
        figures = answer_figures(learner.predict_many([*images.test]), labels)
        chance = np.random.default_rng(0)
        five = {
            label: chance.permutation(np.flatnonzero(labels == label))[:5]
            for label in learner.labels
        }
        learner.calibrate({label: [*images.test[rows]] for label, rows in five.items()})
        rest = np.delete(np.arange(len(labels)), np.concatenate([*five.values()]))
        after = answer_figures(learner.predict_many([*images.test[rest]]), labels[rest])
        return figures | {f"calibrated: {key}": value for key, value in after.items()}

    def half_taught(self, name: str) -> Figures:
        """Every other class, or the good tiles alone. The rest are look-alikes to reject."""
        images = self.images(name)
        lessons = lessons_of(images)
        known = ["good"] if "good" in lessons else list(lessons)[::2]
        answers = self.taught({label: lessons[label] for label in known}).predict_many(
            [*images.test]
        )
        return rejection_figures(answers, np.isin(images.test_labels, known))

    def left_or_right(self) -> Figures:
        """Cars and cows from the side, against their mirror images. No object is in both parts."""
        objects = [f"{kind}{number}" for kind in ("car", "cow") for number in range(1, 11)]

        def sides(names: list[str]) -> dict[str, list[Image.Image]]:
            patterns = (f"eth80/t*/{name}/090-0[469]*" for name in names)
            left = [Image.open(f) for pattern in patterns for f in sorted(self.data.glob(pattern))]
            return {"left": left, "right": [ImageOps.mirror(image) for image in left]}

        learner, test = self.taught(sides(objects[::2])), sides(objects[1::2])
        right = [learner.predict(image).nearest == side for side in test for image in test[side]]
        return {"nearest right": percent(right)}

    def late_classes(self) -> Figures:
        """Digits come into a model that has 75 objects and products."""
        objects, digits = self.images("eth80"), self.images("meter")
        learner = self.taught(lessons_of(objects) | lessons_of(self.images("grocery"), 20))

        def right(learner: Learner, images: DataSet) -> float:
            answers = learner.predict_many([*images.test])
            return answer_figures(answers, images.test_labels)["nearest right"]

        return {
            "objects before": right(learner, objects),
            "digits, taught last": right(self.taught(lessons_of(digits), learner), digits),
            "digits alone": right(self.taught(lessons_of(digits)), digits),
            "objects after": right(learner, objects),
        }

    def woven_belt(self) -> Figures:
        """At 1080p, taught from JPEG files. The weave must not alias in an array."""
        chance = np.random.default_rng(0)

        def on_belt(file: Path) -> bytes:
            down, across = (
                np.sin(np.arange(n) * 1.46 + chance.uniform(0, 7)) for n in (1080, 1920)
            )
            frame = Image.fromarray((127 + 50 * (down[:, None] + across)).astype(np.uint8)).convert(
                "RGB"
            )
            frame.paste(Image.open(file).resize((700, 700)), (600, 190))
            frame.save(jpeg := io.BytesIO(), "JPEG", quality=92)
            return jpeg.getvalue()

        some = list(lessons_of(self.images("eth80")).items())[::10]
        files = {label: [on_belt(file) for file in images] for label, images in some}
        learner = self.taught({label: each[:14] for label, each in files.items()})
        test = [file for each in files.values() for file in each[14:]]
        arrays = [np.asarray(Image.open(io.BytesIO(file))) for file in test]
        return {
            "files accepted": self.accepted(learner, test),
            "arrays": self.accepted(learner, arrays),
        }

    def strays(self) -> Figures:
        """Shop photos that are accepted by six objects, after clean and careless lessons."""
        lessons, photos = (
            dict(list(lessons_of(self.images("eth80")).items())[:6]),
            self.images("grocery"),
        )
        black, unrelated = np.zeros((240, 320, 3), np.uint8), photos.test[::8]
        with_photo = {k: [*v, photos.train[50 * n]] for n, (k, v) in enumerate(lessons.items())}
        with_black = self.taught({label: [black] * 3 + each for label, each in lessons.items()})
        return {
            "clean": self.accepted(self.taught(lessons), unrelated),
            "a stray in each": self.accepted(self.taught(with_photo), unrelated),
            "black frames in each": self.accepted(with_black, unrelated),
            "a black frame itself": self.accepted(with_black, [black]),
        }

    def repeats(self) -> Figures:
        """Genuine flowers that are accepted after lessons that repeat themselves."""
        flowers = self.images("flowers")
        lessons = lessons_of(flowers, 20)
        mirrored = {k: v + [ImageOps.mirror(Image.open(f)) for f in v] for k, v in lessons.items()}
        grown = self.taught(lessons)
        clean = self.accepted(grown, flowers.test)
        for count in (21, 22, 23):
            self.taught(lessons_of(flowers, count), grown)
        return {
            "clean": clean,
            "copies": self.accepted(
                self.taught({k: v + v for k, v in lessons.items()}), flowers.test
            ),
            "mirrored copies": self.accepted(self.taught(mirrored), flowers.test),
            "grown folder": self.accepted(grown, flowers.test),
        }

    def corrections(self) -> Figures:
        """Two thirds of the products. An operator sees half of their test photos, and teaches
        each one whose label is wrong or missing. The other half is asked before and after."""
        photos = self.images("grocery")
        lessons = {k: v for n, (k, v) in enumerate(lessons_of(photos).items()) if n % 3}
        known, learner = np.isin(photos.test_labels, list(lessons)), self.taught(lessons)
        seen, asked = np.array_split(np.random.default_rng(0).permutation(np.flatnonzero(known)), 2)

        def figures(stage: str) -> Figures:
            found = answer_figures(
                learner.predict_many([*photos.test[asked]]), photos.test_labels[asked]
            )
            found["untaught accepted"] = self.accepted(learner, photos.test[~known])
            return {f"{stage}: {key}": value for key, value in found.items()}

        before, corrected = figures("before"), []
        for photo, label in zip(photos.test[seen], photos.test_labels[seen].tolist(), strict=True):
            corrected.append(learner.predict(photo).label != label)
            if corrected[-1]:
                learner.learn_class([photo], label)
        return before | {"corrected": percent(corrected)} | figures("after")

    def pools(self) -> Figures:
        """Six objects are taught. Four unlabeled pools hold all forty."""
        objects = self.images("eth80")
        lessons = dict(list(lessons_of(objects).items())[::7])
        learner, known = self.taught(lessons), np.isin(objects.test_labels, list(lessons))
        parts = np.arange(len(known)) % 21 // 4  # of the 21 test views of each object
        asked = (parts == 0) | (parts == 5)

        def figures(stage: str) -> Figures:
            return {
                f"{stage}: {kind} accepted": self.accepted(learner, objects.test[asked & rows])
                for kind, rows in (("taught", known), ("untaught", ~known))
            }

        before = figures("before")
        for part in range(1, 5):
            learner.learn_unlabeled([*objects.test[parts == part]])
        return before | figures("after")


CASES = [
    *((case, name) for case in ("all_taught", "half_taught") for name in SETS),
    *((case,) for case in ("left_or_right", "late_classes", "woven_belt")),
    *((case,) for case in ("strays", "repeats", "corrections", "pools")),
]


def main(data: Path, only: list[str]) -> None:
    field = Field(data)
    for case, *names in CASES:
        if not only or case in only:
            figures = getattr(field, case)(*names)
            print_table([case, *figures], [[" ".join(names), *figures.values()]])


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=sorted({case for case, *_ in CASES}))
    main(**vars(parser.parse_args()))
