"""Altered copies of a lesson's frames."""

import math
import random
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from ..arrays import Array

MAX_DEGREES = 25
MAX_SHIFT = 0.08  # of the frame
MAX_ZOOM = 1.15
MAX_GAIN = 1.6
MAX_GAMMA = 1.3
MAX_SHADING = 0.2
MAX_WARMTH = 0.15


def augment(frames: Sequence[Array]) -> Iterator[Array]:
    """Each frame moved, turned, zoomed and relit; the same frames always give the same copies.

    A burst of near-identical frames says nothing of how an object varies. These copies do.
    """
    chance = random.Random(0)

    def draw(limit: float) -> float:
        return limit * (2 * chance.random() - 1)

    for pixels in frames:
        height, width, _ = pixels.shape
        angle, zoom = math.radians(draw(MAX_DEGREES)), MAX_ZOOM ** draw(1)
        cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
        # Mirrored borders, because a camera never sees blank corners.
        margin = max(height, width) // 3
        padded = pixels.take(_mirrored(width, margin), 1).take(_mirrored(height, margin), 0)
        x = margin + width * (0.5 + draw(MAX_SHIFT)) - (cos * width + sin * height) / 2
        y = margin + height * (0.5 + draw(MAX_SHIFT)) - (cos * height - sin * width) / 2
        moved = Image.fromarray(padded).transform(
            (width, height),
            Image.Transform.AFFINE,
            (cos, sin, x, -sin, cos, y),
            Image.Resampling.BILINEAR,
        )
        # A lamp from one side, of another strength and colour.
        slope_x = np.linspace(-1, 1, width, dtype=np.float32).repeat(3) * draw(MAX_SHADING)
        slope_y = np.linspace(-1, 1, height, dtype=np.float32) * draw(MAX_SHADING)
        shading = (1 + slope_x + slope_y[:, None]) * MAX_GAIN ** (draw(1) - 0.2)
        warmth, gamma = draw(MAX_WARMTH), MAX_GAMMA ** draw(1)
        curve = 128 * (np.arange(256) / 128) ** gamma
        levels = np.outer([1 + warmth, 1, 1 - warmth], curve).clip(0, 255).round().astype(int)
        shading *= np.asarray(moved.point(levels.ravel().tolist())).reshape(height, -1)
        yield shading.clip(0, 255, out=shading).astype(np.uint8).reshape(pixels.shape)


def _mirrored(length: int, margin: int) -> Array:
    """The index of each pixel of a padded line. Padding the pixels takes three times as long."""
    places = np.arange(-margin, length + margin) % (2 * length)
    mirrored: Array = np.minimum(places, 2 * length - 1 - places)
    return mirrored
