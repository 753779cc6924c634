"""Cutting and shrinking frames, and noticing when they change."""

import random
from collections import deque

import cv2
import numpy as np

from ..arrays import Array
from ..inputs.resizing import Region

GLANCE_CELLS = 32  # across and down
# In levels of 255. The least is above the flicker of video compression. The most keeps a scene
# that never rests from passing for a noisy one.
LEAST_CHANGE, MOST_CHANGE = 4, 16
NOISE_FRAMES = 16
MAX_GAIN = 1.15  # More than this is no drift of the light: a lamp may be what is watched.
RELIGHT = 0.2  # a logarithm; see `benchmarks/station.py --tuning`


def cut(pixels: Array, region: Region) -> Array:
    """A view of the nearest whole pixels; at least one."""
    left, top, right, bottom = pixel_box(pixels, region)
    return pixels[top:bottom, left:right]


def pixel_box(pixels: Array, region: Region) -> tuple[int, int, int, int]:
    height, width, _ = pixels.shape
    left, top = min(round(region[0] * width), width - 1), min(round(region[1] * height), height - 1)
    right, bottom = round(region[2] * width), round(region[3] * height)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def shrunk(pixels: Array, width: int, height: int) -> Array:
    """Each cell is the mean of 16 pixels, so it costs the same for a frame of any size."""
    samples = cv2.resize(pixels, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA)


def fitted(pixels: Array, side: int) -> Array:
    """A copy that is no wider or higher than `side`."""
    height, width, _ = pixels.shape
    scale = min(side / max(height, width), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def relit(pixels: Array, chance: random.Random) -> Array:
    """Under a light of another strength and colour."""
    strength, warmth = (chance.uniform(-limit, limit) for limit in (RELIGHT, RELIGHT / 4))
    gains = np.exp([strength + warmth, strength, strength - warmth])
    return cv2.transform(pixels, np.diag(gains))


def jpeg(pixels: Array) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


class ChangeDetector:
    """Tells a change in a picture from sensor noise and drifting light."""

    def __init__(self) -> None:
        self._reference: Array | None = None
        self._previous: Array | None = None
        self._steps: deque[float] = deque(maxlen=NOISE_FRAMES)

    def __call__(self, pixels: Array) -> bool:
        """Whether `pixels` differ from the last ones that did, so slow changes add up too."""
        across, down = (min(max(side // 4, 1), GLANCE_CELLS) for side in pixels.shape[1::-1])
        glance = cv2.resize(
            shrunk(pixels, 2 * across, 2 * down), (across, down), interpolation=cv2.INTER_AREA
        )
        previous, self._previous = self._previous, glance
        if previous is not None and self._reference is not None and previous.shape == glance.shape:
            noise = min(self._steps, default=0)
            self._steps.append(cv2.norm(glance, previous, cv2.NORM_INF))
            expected = cv2.convertScaleAbs(self._reference, alpha=_gain(self._reference, glance))
            if cv2.norm(glance, expected, cv2.NORM_INF) <= min(
                LEAST_CHANGE + 2 * noise, MOST_CHANGE
            ):
                return False
        self._reference = glance
        return True


def _gain(before: Array, now: Array) -> float:
    gain = (cv2.norm(now, cv2.NORM_L1) + 1) / (cv2.norm(before, cv2.NORM_L1) + 1)
    return min(max(gain, 1 / MAX_GAIN), MAX_GAIN)


def difference(first: Array, second: Array) -> float:
    """Between two small pictures of one size: the mean, in levels, but for the light."""
    return float(np.abs(second - _gain(first, second) * first).mean())
