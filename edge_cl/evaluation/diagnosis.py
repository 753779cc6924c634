"""Why taught images are rejected: each usual fault of a camera is undone, to see if that helps.

The constants were chosen on training images of the sets in docs/accuracy.md, with and without
these faults and with others.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from ..arrays import Array

FEWEST_IMAGES = 5
# Gains are in novelty's standard deviations. An image that was only just rejected may pass after
# any small change, so a cure must gain much.
CURE_GAIN, SHARPENING_GAIN = 1.0, 0.2
BRIGHT_LEVELS = (245, 190, 130)  # where the brightest parts of a well lit scene may be
LEAST_BRIGHTENING = 1.5
FINE_DETAIL = 1 / 50  # of the frame's side
SOFT = 0.04  # Sharp photos have a `_sharpness` of 0.1 to 0.4, and blurred ones of 0.03 or less.


class Rejected(NamedTuple):
    pixels: Array
    novelty: float


class Judge(NamedTuple):
    novelty: Callable[[Array], float]  # of uint8 pixels
    threshold: float

    def is_cured(self, image: Rejected, remedied: Array) -> bool:
        novelty = self.novelty(np.rint(remedied).clip(0, 255).astype(np.uint8))
        return novelty <= min(self.threshold, image.novelty - CURE_GAIN)


def _is_swapped(image: Rejected, judge: Judge) -> bool:
    return judge.is_cured(image, image.pixels[..., ::-1])


def _is_dark(image: Rejected, judge: Judge) -> bool:
    """More gain, with and without a curve that lifts the shadows, as cameras have."""
    brightest = max(float(np.percentile(image.pixels, 99)), 1.0)
    return any(
        judge.is_cured(image, level * (image.pixels / brightest) ** gamma)
        for gamma in (1.0, 0.6)
        for level in BRIGHT_LEVELS
        if level > LEAST_BRIGHTENING * brightest
    )


def _is_blurred(image: Rejected, judge: Judge) -> bool:
    """Lost detail cannot be brought back. But sharpening helps only if the lessons were sharper."""
    picture = Image.fromarray(image.pixels)
    radius = max(round(FINE_DETAIL * min(picture.size)), 1)
    if _sharpness(image.pixels.mean(axis=2), radius) > SOFT:
        return False
    filters = (
        ImageFilter.GaussianBlur(radius),
        ImageFilter.UnsharpMask(radius, percent=300, threshold=0),
        ImageFilter.UnsharpMask(2 * radius, percent=150, threshold=0),
    )
    softer, *sharper = (judge.novelty(np.asarray(picture.filter(each))) for each in filters)
    return min(sharper) < min(image.novelty, softer - SHARPENING_GAIN)


def _sharpness(grey: Array, step: int) -> float:
    """The energy of fine detail over that of detail four times as large. 1 for a flat frame."""

    def energy(step: int) -> float:
        bends = (g[2 * step :] + g[: -2 * step] - 2 * g[step:-step] for g in (grey, grey.T))
        return sum(float(np.square(bend).sum()) / max(bend.size, 1) for bend in bends) + 1e-6

    return energy(step) / energy(4 * step)


# Each cause's test, what that shows, and what to do about it.
CAUSES = {
    "swapped_channels": (
        _is_swapped,
        "swapped colour channels: {} are accepted once red and blue are exchanged; "
        "check color_order, and how the lessons and these images were saved",
    ),
    "darkness": (
        _is_dark,
        "darkness: {} are accepted once brightened; add light, or teach in this light too",
    ),
    "blur": (
        _is_blurred,
        "blur: {} lack fine detail, and are more like the lessons once sharpened; "
        "check the focus and the shutter time, or teach such images too",
    ),
}


class Finding(NamedTuple):
    cause: str
    images: int  # that it explains
    tried: int

    def __str__(self) -> str:
        _, text = CAUSES[self.cause]
        share = f"{self.images} of the {self.tried} tried"
        return f"most rejections of taught images come from {text.format(share)}"


def diagnose(images: Sequence[Rejected], judge: Judge) -> list[Finding]:
    """The causes that explain most of these images."""
    if len(images) < FEWEST_IMAGES:
        return []
    findings = (
        Finding(cause, sum(explains(image, judge) for image in images), len(images))
        for cause, (explains, _) in CAUSES.items()
    )
    return [f for f in findings if f.images >= FEWEST_IMAGES and 2 * f.images > f.tried]
