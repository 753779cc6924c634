"""Why taught images are rejected: each usual fault of a camera is undone, to see if that helps."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..extractors import Extractor
from ..prediction import Predictor
from .tally import Answer

FEWEST_CURED = 5
# Standard deviations. An image that was only just rejected may pass after any small change.
LEAST_GAIN = 1.0
BRIGHT_LEVELS = (245, 190, 130)  # where the brightest parts of a well lit scene may be
LEAST_BRIGHTENING = 1.5
BLUR_RADII = (0.006, 0.01, 0.016, 0.025)  # Gaussian deviations, as shares of the frame's side
NOISE = 0.002  # Wiener's ratio of noise to signal


def _swapped(pixels: Array) -> Iterator[Array]:
    yield pixels[..., ::-1]


def _brightened(pixels: Array) -> Iterator[Array]:
    brightest = max(float(np.percentile(pixels, 99)), 1.0)
    for level in BRIGHT_LEVELS:
        if level > LEAST_BRIGHTENING * brightest:
            yield pixels * (level / brightest)


def _sharpened(pixels: Array) -> Iterator[Array]:
    """Wiener deconvolution. Mirrored borders keep the frame's edges from ringing."""
    height, width, _ = pixels.shape
    mirrored = np.pad(pixels, ((0, height), (0, width), (0, 0)), "symmetric").astype(np.float32)
    spectrum = np.fft.rfft2(mirrored, axes=(0, 1))
    squares = np.fft.fftfreq(2 * height)[:, None] ** 2 + np.fft.rfftfreq(2 * width) ** 2
    for radius in BLUR_RADII:
        blur = np.exp(-2 * (np.pi * radius * max(height, width)) ** 2 * squares)
        gains = (blur * (1 + NOISE) / (blur**2 + NOISE)).astype(np.float32)
        yield np.fft.irfft2(spectrum * gains[..., None], axes=(0, 1))[:height, :width]


REMEDIES: dict[str, Callable[[Array], Iterator[Array]]] = {
    "swapped_channels": _swapped,
    "darkness": _brightened,
    "blur": _sharpened,
}
