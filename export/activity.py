"""How large each channel of a backbone gets: expected from its batch norms, or measured."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..extractors.network import start_session
from .floating import float_layers
from .graph import Graph
from .layers import PIXELS, Add, Backbone

# The range kept, in standard deviations. Rectified channels are sparse, with long tails.
SIGNED_RANGE, RECTIFIED_RANGE, DEPTHWISE_RANGE = 6.5, 9.0, 15.0
HEADROOM = 1.25  # over the largest value measured
LEAST_RANGE = 0.4  # of the expected one, for channels that the images happened not to stir


class Activity(NamedTuple):
    """Of each channel of a layer's output."""

    mean: Array
    peak: Array  # the largest magnitude worth representing


def expected_activity(backbone: Backbone) -> dict[str, Activity]:
    """Needs no images, so it comes out the same on every machine."""
    gaussians: dict[str, tuple[Array, Array]] = {}
    activity = {}
    for layer in backbone.layers:
        if isinstance(layer, Add):
            (a, a_deviation), (b, b_deviation) = (gaussians[name] for name in layer.sources)
            mean, deviation = a + b, np.sqrt(a_deviation * a_deviation + b_deviation * b_deviation)
        else:
            mean, deviation = layer.mean, layer.deviation + 1e-12
        gaussians[layer.name] = mean, deviation
        if isinstance(layer, Add) or not layer.relu:
            activity[layer.name] = Activity(mean, np.abs(mean) + SIGNED_RANGE * deviation)
        else:
            # A rectified Gaussian's mean, by a formula without exp, whose last bit may vary.
            rectified = (mean + np.sqrt(mean * mean + 2 / math.pi * deviation * deviation)) / 2
            reach = DEPTHWISE_RANGE if layer.depthwise else RECTIFIED_RANGE
            activity[layer.name] = Activity(rectified, np.maximum(mean, 0) + reach * deviation)
    return activity


def measured_activity(backbone: Backbone, images: Iterable[Array]) -> dict[str, Activity]:
    """On uint8 pixels of the backbone's size."""
    graph, expected = Graph(), expected_activity(backbone)
    tensors = float_layers(graph, backbone)
    summaries = []
    for x in (tensors[name] for name in expected):
        summaries.append(graph.node("GlobalAveragePool", x))
        summaries.append(graph.node("GlobalMaxPool", graph.node("Abs", x)))
    output = graph.node("Flatten", graph.node("Concat", *summaries, axis=1))
    widths = np.repeat([len(found.mean) for found in expected.values()], 2)
    session = start_session(
        graph.model(output, backbone.side, int(widths.sum())).SerializeToString()
    )
    rows = np.vstack([session.run(None, {PIXELS: pixels[None]})[0] for pixels in images])
    parts = iter(np.split(rows.astype(np.float64), widths.cumsum()[:-1], axis=1))
    return {
        name: Activity(
            next(parts).mean(axis=0),
            np.maximum(HEADROOM * next(parts).max(axis=0), LEAST_RANGE * found.peak),
        )
        for name, found in expected.items()
    }
