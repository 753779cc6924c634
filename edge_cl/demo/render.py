"""A camera over a conveyor belt."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..arrays import Array
from .shapes import PARTS

SIDE = 256


@dataclass(frozen=True)
class Pose:
    angle: float
    x: float
    y: float
    size: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Pose":
        x, y = rng.uniform(-0.15, 0.15, 2)
        return cls(rng.uniform(0, 2 * np.pi), x, y, rng.uniform(0.7, 0.95))


@dataclass(frozen=True)
class Light:
    direction: float
    brightness: float
    warmth: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Light":
        return cls(rng.uniform(0, 2 * np.pi), rng.uniform(0.7, 1.25), rng.uniform(-0.12, 0.12))


def photographs(part: str, count: int, rng: np.random.Generator) -> Iterator[Image.Image]:
    """A part in random poses under random light."""
    for _ in range(count):
        yield photograph(part, Pose.random(rng), Light.random(rng), rng)


def photograph(part: str, pose: Pose, light: Light, rng: np.random.Generator) -> Image.Image:
    u, v, height = _placed(part, pose)
    towards_x, towards_y = np.cos(light.direction), np.sin(light.direction)
    slope_y, slope_x = np.gradient(height, 2 / SIDE)
    facing = (1 - 0.7 * (slope_x * towards_x + slope_y * towards_y)) / np.sqrt(
        1.49 * (1 + slope_x**2 + slope_y**2)
    )
    metal = 0.15 + 0.5 * facing.clip(0) + 0.4 * facing.clip(0) ** 20
    shadow = np.roll(height > 0, (round(-6 * towards_y), round(-6 * towards_x)), axis=(0, 1))
    belt = (0.3 + 0.03 * _mottle(rng)) * np.where(shadow, 0.55, 1)

    grey = np.where(height > 0, metal, belt) * (1 + 0.1 * (u * towards_x + v * towards_y))
    tint = np.where(height[..., None] > 0, (1.0, 1.0, 1.04), (0.75, 1.0, 0.95))
    colour = grey[..., None] * tint * light.brightness * (1 + light.warmth, 1, 1 - light.warmth)
    colour += 0.01 * rng.standard_normal((SIDE, SIDE, 1), np.float32)
    return Image.fromarray((255 * colour.clip(0, 1)).astype(np.uint8))


def cutout(part: str, pose: Pose, light: Light, rng: np.random.Generator) -> Image.Image:
    """A photograph that is transparent around the part."""
    picture = photograph(part, pose, light, rng)
    picture.putalpha(Image.fromarray(_placed(part, pose)[2] > 0))
    return picture


def _placed(part: str, pose: Pose) -> tuple[Array, Array, Array]:
    """For each pixel: where it is from the part's centre, and the part's height there."""
    axis = np.linspace(-1, 1, SIDE, dtype=np.float32)
    u, v = np.meshgrid((axis - pose.x) / pose.size, (axis - pose.y) / pose.size)
    cos, sin = np.cos(pose.angle), np.sin(pose.angle)
    return u, v, PARTS[part](cos * u + sin * v, cos * v - sin * u)


def _mottle(rng: np.random.Generator) -> Array:
    coarse = Image.fromarray(rng.standard_normal((24, 24), np.float32))
    return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
