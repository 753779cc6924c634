"""Frames as they might have been: moved, turned, nearer or further, in other light.

A burst of near-identical frames says nothing of how an object varies. These copies do.
"""

import math
import random
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from ..arrays import Array

COUNT = 16
MAX_DEGREES = 15
MAX_SHIFT = 0.08  # of the frame
MAX_ZOOM = 1.15
MAX_GAIN = 1.6


def vary(frames: Sequence[tuple[int, Array]]) -> Iterator[tuple[int, Array]]:
    """Altered copies of numbered frames; the same frames always give the same copies."""
    chance = random.Random(0)

    def draw(limit: float) -> float:
        return limit * (2 * chance.random() - 1)

    for index in range(COUNT if frames else 0):
        number, pixels = frames[index % len(frames)]
        height, width, _ = pixels.shape
        angle, zoom = math.radians(draw(MAX_DEGREES)), MAX_ZOOM ** draw(1)
        cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
        # Mirrored borders, because a camera never sees blank corners.
        margin = max(height, width) // 3
        padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "symmetric")
        x = margin + width * (0.5 + draw(MAX_SHIFT)) - (cos * width + sin * height) / 2
        y = margin + height * (0.5 + draw(MAX_SHIFT)) - (cos * height - sin * width) / 2
        moved = Image.fromarray(padded).transform(
            (width, height),
            Image.Transform.AFFINE,
            (cos, sin, x, -sin, cos, y),
            Image.Resampling.BILINEAR,
        )
        gain = MAX_GAIN ** (draw(1) - 0.2)
        yield number, np.asarray(moved.point([min(255, round(v * gain)) for v in range(256)] * 3))
