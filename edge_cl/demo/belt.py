"""The same parts as a video: a camera over a running belt."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from PIL import Image

from ..arrays import Array
from .render import Light, Pose, cutout

WIDTH, HEIGHT = 640, 480
FPS = 25
SPRITE = 176
EMPTY_FRAMES = 10
_RAIL = 26


def belt_frames(
    parts: Iterable[str], rng: np.random.Generator, step: int = 5, spacing: int = 260
) -> Iterator[Array]:
    """RGB frames of `parts` that pass `spacing` pixels apart, at `step` pixels a frame."""
    empty = [_empty_belt(rng) for _ in range(4)]
    waiting, on_belt = iter(parts), list[tuple[Image.Image, int, int]]()  # picture, start, top
    next_start = EMPTY_FRAMES * step
    for number in count():
        travelled = number * step
        if travelled >= next_start and (part := next(waiting, None)):
            pose = replace(Pose.random(rng), x=0, y=0, size=rng.uniform(0.9, 1))
            picture = cutout(part, pose, replace(Light.random(rng), brightness=1.3, warmth=0), rng)
            top = int(rng.integers(_RAIL, HEIGHT - _RAIL - SPRITE))
            on_belt.append((picture.resize((SPRITE, SPRITE)), travelled + SPRITE, top))
            next_start = travelled + spacing
        on_belt = [entry for entry in on_belt if travelled - entry[1] < WIDTH]
        if not on_belt and travelled >= next_start:
            return
        frame = empty[number % len(empty)].copy()
        for picture, start, top in on_belt:
            frame.paste(picture, (travelled - start, top), picture)
        yield np.asarray(frame)


def _empty_belt(rng: np.random.Generator) -> Image.Image:
    y, x = np.ogrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    colour = np.tile([22, 72, 60], (HEIGHT, WIDTH, 1))
    colour[:_RAIL] = colour[-_RAIL:] = 120, 126, 132
    lit = colour * (1.1 - 0.15 * (x**2 + y**2))[..., None]
    noisy = lit + 2.5 * rng.standard_normal((HEIGHT, WIDTH, 1))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
