"""Videos of a belt, composed from cut-out photographs, and what a station should say of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from edge_cl.arrays import Array
from edge_cl.station import Frame

WIDTH, HEIGHT, FPS = 640, 480, 30
EMPTY_FRAMES = 15
BELTS = {
    "grey": (110, 112, 116),
    "green": (38, 104, 72),
    "black": (34, 34, 37),
    "white": (205, 205, 200),
}


@cache
def cutout(file: Path) -> Image.Image:
    """Of `eth80/SPLIT/LABEL/VIEW`, transparent outside its mask."""
    picture = Image.open(file).convert("RGB")
    picture.putalpha(
        Image.open(file.parents[2] / "masks" / file.parent.name / f"{file.stem}.png").convert("L")
    )
    return picture.crop(picture.getbbox())


@dataclass(eq=False)
class Pass:
    """One part on its way from left to right."""

    label: str
    picture: Image.Image
    start: int  # the frame before it enters
    top: int
    step: float  # pixels a frame

    def left(self, number: int) -> int:
        return round((number - self.start) * self.step) - self.picture.width

    @property
    def end(self) -> int:
        return self.start + int((WIDTH + self.picture.width) / self.step) + 1

    def distance(self, event: dict) -> float:
        left, top, right, bottom = np.multiply(event["box"], (WIDTH, HEIGHT) * 2)
        across = self.left(event["frame"]) + self.picture.width / 2 - (left + right) / 2
        return float(np.hypot(across, self.top + self.picture.height / 2 - (top + bottom) / 2))


def passes(
    parts: Iterable[tuple[str, Image.Image]],
    rng: np.random.Generator,
    *,
    pairs: float = 0.0,
    step: float = 24,
    degrees: float = 10,
) -> list[Pass]:
    """Parts of 100 to 170 pixels. A share of them, `pairs`, travel beside the one before."""
    made: list[Pass] = []
    start, alone = EMPTY_FRAMES, False
    for label, picture in parts:
        picture = picture.rotate(rng.uniform(-degrees, degrees), Image.Resampling.BICUBIC, True)
        picture = picture.crop(picture.getbbox())
        scale = rng.uniform(100, 170) / max(picture.size)
        picture = picture.resize([round(side * scale) for side in picture.size])
        tops = np.arange(10, HEIGHT - 10 - picture.height)
        if alone and rng.random() < pairs:
            last = made[-1]
            apart = (tops > last.top + last.picture.height + 20) | (
                tops + picture.height < last.top - 20
            )
            if apart.any():
                made.append(
                    Pass(
                        label,
                        picture,
                        last.start + int(rng.integers(4)),
                        rng.choice(tops[apart]),
                        step,
                    )
                )
                alone = False
                continue
        made.append(Pass(label, picture, start, rng.choice(tops), step))
        start, alone = start + round(rng.uniform(320, 700) / step), True
    return made


@dataclass
class Scene:
    """A belt with a grain, under light that drifts in strength, direction and colour."""

    colour: Sequence[int] = BELTS["grey"]
    noise: float = 4.0  # of the sensor, in levels
    drift: float = 0.15
    grain_step: int = 0  # pixels a frame by which the grain moves
    seed: int = 0
    _belt: Array = field(init=False)
    _noise: Array = field(init=False)

    def __post_init__(self) -> None:
        rng = self._rng = np.random.default_rng(self.seed)
        grain = sum(
            cv2.resize(rng.standard_normal((HEIGHT // size, WIDTH // size)), (WIDTH, HEIGHT))
            for size in (2, 8, 40)
        )
        self._belt = (self.colour * (1 + 0.03 * grain[..., None])).clip(0, 255).astype(np.uint8)
        noise = np.rint(rng.normal(0, self.noise, (3 * HEIGHT, WIDTH, 3)))
        self._noise = np.array([noise, -noise]).clip(0).astype(np.uint8)

    def frame(self, number: int, things: Iterable[tuple[Image.Image, int, int]] = ()) -> Frame:
        """`things` are pictures with their left and top."""
        belt = np.roll(self._belt, number * self.grain_step, axis=1)
        for picture, left, top in things:
            x, y = max(left, 0), max(top, 0)
            if (
                under := belt[y : max(top + picture.height, 0), x : max(left + picture.width, 0)]
            ).size:
                patch = Image.fromarray(under)
                patch.paste(picture, (int(left - x), int(top - y)), picture)
                under[:] = patch
        strength, tilt, warmth = self.drift * np.sin(
            2 * np.pi * number / np.array([600, 950, 1400]) + self.seed
        )
        light = (1 + strength) * np.outer(
            1 + tilt * np.linspace(-0.7, 0.7, WIDTH), [1 + warmth / 4, 1, 1 - warmth / 4]
        )
        field = cv2.repeat(np.rint(160 * light[None]).astype(np.uint8), HEIGHT, 1)
        lit = cv2.multiply(belt, field, scale=1 / 160)
        row = self._rng.integers(2 * HEIGHT)
        up, down = self._noise[:, row : row + HEIGHT]
        pixels = cv2.subtract(cv2.add(lit, up), down)
        return Frame(pixels, number, number / FPS, number / FPS)

    def film(self, parts: Sequence[Pass]) -> Iterator[Frame]:
        for number in range(max(part.end for part in parts) + 5):
            in_view = (part for part in parts if part.start < number < part.end)
            yield self.frame(number, [(p.picture, p.left(number), p.top) for p in in_view])


def matched(parts: Sequence[Pass], events: Iterable[dict]) -> tuple[dict[Pass, list[dict]], int]:
    """The events of each part, and the number of events that belong to none."""
    of_part: dict[Pass, list[dict]] = {part: [] for part in parts}
    stray = 0
    for event in events:
        nearest = min(parts, key=lambda part: part.distance(event))
        if nearest.distance(event) < max(nearest.picture.size):
            of_part[nearest].append(event)
        else:
            stray += 1
    return of_part, stray
