"""How well "none of these" works on images, through the default extractor."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageEnhance
from sklearn.datasets import load_sample_image

from edge_cl import Extractor, Learner
from edge_cl.arrays import Array
from edge_cl.demo import PARTS, Light, Pose, photograph
from edge_cl.export import default_extractor

from .data import DataSet, argument_parser, image_paths, print_table, teach
from .peers import PEERS

DRAWS = 5
UNRELATED = (
    *("astronaut", "brick", "camera", "chelsea", "clock", "coffee", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "moon", "page", "retina", "rocket", "text"),
)
STATION_PARTS = 24


def unrelated_photos(rng: np.random.Generator) -> Iterator[Array]:
    for photo in [load_sample_image("china.jpg"), *(getattr(skimage.data, n)() for n in UNRELATED)]:
        for share in (1.0, 0.8, 0.6, 0.5, 0.4, 0.3):
            height, width = (int(share * side) for side in photo.shape[:2])
            top, left = rng.integers(np.subtract(photo.shape[:2], (height, width)) + 1)
            yield photo[top : top + height, left : left + width]


def blank_and_noisy_frames(rng: np.random.Generator) -> Iterator[Array]:
    for noise in (0, 3, 20, 60, 200):
        for colour in [(0, 0, 0), (128, 128, 128), (255, 255, 255), *rng.uniform(0, 255, (7, 3))]:
            yield rng.normal(colour, noise, (240, 320, 3)).clip(0, 255).astype(np.uint8)


def accepted(learner: Learner, images: object) -> float:
    return 100 * np.mean([answer.label is not None for answer in learner.predict_many(images)])


def flowers(extractor: Extractor, photos: DataSet, seed: int) -> list[float]:
    task, rng = photos.task(seed, 20), np.random.default_rng(seed)
    learner = teach(Learner.create(None, extractor), task.lessons)
    alone = teach(Learner.create(None, extractor), task.lessons[:1])
    unrelated = list(unrelated_photos(rng))
    return [
        accepted(learner, task.x),
        100 - accepted(learner, unrelated),
        100 - accepted(learner, blank_and_noisy_frames(rng)),
        accepted(alone, task.first(1).x),
        100 - accepted(alone, unrelated),
    ]


def burst(extractor: Extractor, files: Array, rng: np.random.Generator) -> list[float]:
    """One class from ten frames of one photo that differ by sensor noise alone."""

    def frame(photo: Image.Image, x: float = 0, y: float = 0) -> Array:
        box = np.multiply((x + 0.15, y + 0.15, x + 0.85, y + 0.85), photo.size * 2)
        return rng.normal(np.asarray(photo.crop(tuple(box))), 2).clip(0, 255).astype(np.uint8)

    photo, *others = (Image.open(file).convert("RGB") for file in files)
    learner = teach(Learner.create(None, extractor), [[frame(photo) for _ in range(10)]])
    darker = ImageEnhance.Brightness(photo)
    return [
        accepted(learner, [frame(photo, x, y) for x in (-0.04, 0.04) for y in (-0.04, 0.04)]),
        accepted(learner, [frame(photo.rotate(a, Image.Resampling.BICUBIC)) for a in (-10, 10)]),
        accepted(learner, [frame(darker.enhance(gain)) for gain in (0.6, 0.8)]),
        100 - accepted(learner, map(frame, others)),
    ]


def station(extractor: Extractor, seed: int, degrees: int) -> list[list[float]]:
    """Each part is taught as it rides past under one lamp, and tested turned and under others."""
    rng = np.random.default_rng(seed)
    parts, look_alike = list(PARTS)[:STATION_PARTS], list(PARTS)[STATION_PARTS]
    lamp, angles = Light.random(rng), {part: rng.uniform(0, 2 * np.pi) for part in PARTS}

    def ride(part: str) -> list[Image.Image]:
        path = np.linspace(-1, 1, 15)
        poses = [Pose(angles[part] + 0.15 * t, 0.12 * t, 0.0, 0.82) for t in path]
        return [photograph(part, pose, lamp, rng) for pose in poses]

    def later(part: str, count: int) -> Iterator[Image.Image]:
        for turn, x, y, size in rng.uniform(-1, 1, (count, 4)):
            pose = Pose(
                angles[part] + np.radians(degrees) * turn, 0.12 * x, 0.12 * y, 0.82 + 0.06 * size
            )
            yield photograph(part, pose, Light.random(rng), rng)

    lessons = [ride(part) for part in parts]
    tests, stray = [frame for p in parts for frame in later(p, 10)], list(later(look_alike, 30))
    taught, x = list(map(extractor.embed, lessons)), extractor.embed(tests)
    learner, rows = Learner.create(None, extractor), []
    for start, classes in ((0, 12), (12, STATION_PARTS)):
        teach(learner, lessons[start:classes], start)
        y = np.repeat(np.arange(classes), 10)
        answers = learner.predict_many(tests[: len(y)])
        row = [100 * np.mean([int(answer.nearest) for answer in answers] == y)]
        for peer in (PEERS["weight imprinting"], PEERS["kNN"]):  # at their best on the test itself
            guesses = (peer(taught[:classes], x[: len(y)], **s).argmax(1) for s in peer.settings())
            row.append(100 * max(np.mean(guess == y) for guess in guesses))
        rate = 100 * np.mean([answer.label is not None for answer in answers])
        rows.append([*row, rate, 100 - accepted(learner, stray)])
    return rows


def main(data: Path, tuning: bool) -> None:
    extractor, photos = default_extractor(), image_paths(data / "flowers")
    photos = photos.for_tuning() if tuning else photos
    seeds = range(100 * tuning, 100 * tuning + DRAWS)
    print_table(
        [
            *("5 flowers: accepted", "unrelated rejected", "blank and noise rejected"),
            *("1 flower: accepted", "unrelated rejected"),
        ],
        [np.mean([flowers(extractor, photos, seed) for seed in seeds], axis=0)],
    )
    rng = np.random.default_rng(seeds[0])
    bursts = [burst(extractor, rng.choice(photos.test, 6, replace=False), rng) for _ in range(40)]
    print_table(
        ["Burst: moved, accepted", "turned 10°", "darker", "other flowers rejected"],
        [np.mean(bursts, axis=0)],
    )
    rows = []
    for degrees in (30, 180):
        means = np.mean([station(extractor, seed, degrees) for seed in seeds[:3]], axis=0)
        rows += [
            [f"{n} classes, up to {degrees}°", *row] for n, row in zip((12, 24), means, strict=True)
        ]
    print_table(
        ["Station", "edge-cl", "imprinting", "kNN", "accepted", "look-alike rejected"], rows
    )


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="use no test images")
    main(**vars(parser.parse_args()))
