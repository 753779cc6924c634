"""Choosing the integers of an 8-bit network.

Plain calibration gives a tensor one scale, which drowns its quiet channels. Here each channel has
its own, folded into the weights on both sides, so the graph still sees one scale for a tensor.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .activity import Activity
from .layers import PIXELS, Add, Backbone, Conv

SIGNED_ZERO = 128


class Grid(NamedTuple):
    """A value is (code − zero) · scale, for a uint8 code."""

    scale: Array  # [channels]
    zero: int


def choose_grids(backbone: Backbone, activity: dict[str, Activity]) -> dict[str, Grid]:
    peaks = {
        name: np.maximum(found.peak, found.peak.max() / 1000) for name, found in activity.items()
    }
    for add in (layer for layer in backbone.layers if isinstance(layer, Add)):
        branch = add.sources[1]
        peaks[add.name] = peaks[branch] = np.maximum(peaks[add.name], peaks[branch])
    grids = {PIXELS: Grid(np.ones(3), round(float(backbone.pixel_mean.mean())))}
    for layer in backbone.layers:
        rectified = isinstance(layer, Conv) and layer.relu  # Clipping at code 0 is the ReLU.
        peak = peaks[layer.name]
        grids[layer.name] = Grid(peak / 255, 0) if rectified else Grid(peak / 127, SIGNED_ZERO)
    return grids


def rounded(
    layer: Conv, source: Grid, target: Grid, mean: Array, offset: Array | float
) -> tuple[Array, Array, Array]:
    """Weight codes, the step of each output channel, and the bias in those steps."""

    def per_weight(by_channel: Array) -> Array:
        return by_channel.reshape((-1, 1, 1, 1) if layer.depthwise else (1, -1, 1, 1))

    kernel = layer.kernel * per_weight(source.scale) / target.scale[:, None, None, None]
    rows = np.sort(kernel.reshape(len(kernel), -1), axis=1)
    largest = np.maximum(rows[:, -1], -rows[:, 0])
    if not layer.depthwise:
        # x86 without VNNI adds two products in 16 bits, so two weights must not pass 128.
        pairs = np.maximum(rows[:, -1] + rows[:, -2], -rows[:, 0] - rows[:, 1])
        largest = np.maximum(largest, pairs)
    bias = layer.bias / target.scale
    steps = np.maximum(largest / 126, (np.abs(bias) + 1) / 2**24).astype(np.float32)
    codes = _round_keeping_sums(kernel / steps[:, None, None, None])
    # What rounding adds to a channel on average comes off its bias.
    wanted = kernel / steps[:, None, None, None] * per_weight(mean / source.scale)
    given = codes * per_weight((mean - offset) / source.scale)
    return codes, steps, np.rint(bias / steps + (wanted - given).sum(axis=(1, 2, 3)))


def _round_keeping_sums(kernel: Array) -> Array:
    """Neighbouring pixels are alike, so it is the sum of a window's errors that matters most."""
    windows = kernel.reshape(*kernel.shape[:2], -1)
    floors = np.floor(windows)
    fractions = windows - floors
    ranks = np.argsort(np.argsort(-fractions, axis=-1, kind="stable"), axis=-1)
    codes: Array = floors + (ranks < np.rint(fractions.sum(axis=-1, keepdims=True)))
    return codes.reshape(kernel.shape)
