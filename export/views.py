"""Four views of an image from one pass of a network.

A network's last layer says what is in a picture, and averages away where it is and what colour it
has. The other views give that back. The learner weighs the views by what its classes need.

Every constant here comes from exact arithmetic, so that a preset builds to the same bits anywhere.
"""

import json
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from ..arrays import Array
from ..extractors.network import VIEWS_KEY
from .graph import CHANNELS_LAST, FEATURES, Algebra

# Chosen on training splits of the data sets in docs/accuracy.md. For the same width, a fine grid
# of few channels reads digits better than a coarse grid of many.
GRID = 5
EARLY_CHANNELS, MIDDLE_CHANNELS = 8, 24  # in each cell of the grid
EARLY_SHARE = 0.36 / 1.36  # of the squared length: it weighs 0.6 of the middle map
TEXTURE_CHANNELS = 256
COLOUR_LEVELS = 6  # of each of red, green and blue
COLOUR_SAMPLES = 20  # pixels each way; twice as many were no better
ADDED_WIDTH = GRID**2 * (EARLY_CHANNELS + MIDDLE_CHANNELS) + TEXTURE_CHANNELS + COLOUR_LEVELS**3
PREFIX = "views/"


class FeatureMap(NamedTuple):
    """A tensor [n, channels, height, width] of any type."""

    tensor: str
    height: int
    width: int
    scales: Array  # [channels] what one unit of each channel is worth


def add_views(
    model: onnx.ModelProto, early: FeatureMap, middle: FeatureMap, late: FeatureMap, root: bool
) -> None:
    """Edit an extractor, so that its features become the first of four views.

    The maps are those at about an 8th, a 16th and a 32nd of the image's size. `root` says that
    the features are rectified, and are to get a square root.
    """
    g, pixels, output = Algebra(PREFIX), model.graph.input[0], model.graph.output[0]
    _, height, width, _ = (axis.dim_value for axis in pixels.type.tensor_type.shape.dim)
    dim = output.type.tensor_type.shape.dim[1]
    (last,) = (node for node in model.graph.node if FEATURES in node.output)
    last.output[0] = meaning = PREFIX + "meaning"

    shapes = _unit(g, _layout(g, middle, MIDDLE_CHANNELS), 1 - EARLY_SHARE)
    outline = _unit(g, _layout(g, early, EARLY_CHANNELS), EARLY_SHARE)
    layout = g.op("Concat", shapes, outline, axis=1)
    views = {
        "meaning": (_unit_root(g, meaning) if root else _unit(g, meaning), dim.dim_value),
        "layout": (layout, GRID**2 * (EARLY_CHANNELS + MIDDLE_CHANNELS)),
        "texture": (_unit_root(g, _peaks(g, late)), min(TEXTURE_CHANNELS, len(late.scales))),
        "colour": (g.op("Sqrt", _histogram(g, pixels.name, height, width)), COLOUR_LEVELS**3),
    }
    g.rename(g.op("Concat", *(x for x, _ in views.values()), axis=1), FEATURES)
    g.append_to(model.graph)
    set_views(model, {name: size for name, (_, size) in views.items()})


def views_of(model: onnx.ModelProto) -> dict[str, int]:
    """The width of each view, in order. Empty for an extractor without views."""
    settings = {entry.key: entry.value for entry in model.metadata_props}
    return dict(json.loads(settings.get(VIEWS_KEY, "{}")))


def set_views(model: onnx.ModelProto, widths: dict[str, int]) -> None:
    if widths:
        settings = {entry.key: entry.value for entry in model.metadata_props}
        onnx.helper.set_model_props(model, settings | {VIEWS_KEY: json.dumps(widths)})
        model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = sum(widths.values())


def is_step(tensor: str) -> bool:
    """Whether it lies inside the making of the views, and so is no layer of the network."""
    return PREFIX in tensor and not tensor.endswith("meaning")


def _layout(g: Algebra, source: FeatureMap, channels: int) -> str:
    """Sums of channels, averaged over each cell of the grid, less their average over all cells."""
    count = len(source.scales)
    sums = np.zeros((count, channels))
    sums[np.arange(count), np.arange(count) % channels] = source.scales
    cells = np.kron(_cell_shares(source.height), _cell_shares(source.width))
    x = g.op("MatMul", _positions(g, source), sums)  # [n, positions, channels]
    return g.op("Flatten", g.op("MatMul", cells - 1 / cells.shape[1], x))


def _cell_shares(size: int) -> Array:
    """[GRID, size]: the share of each cell that each row, or column, covers."""
    cells, places = np.arange(GRID)[:, None] * size, np.arange(size) * GRID
    overlaps = np.minimum(cells + size, places + GRID) - np.maximum(cells, places)
    shares: Array = overlaps.clip(0) / size
    return shares


def _peaks(g: Algebra, source: FeatureMap) -> str:
    """Each channel's highest value: a small flaw that an average would drown still shows."""
    size = [source.height, source.width]
    highest = g.op("Flatten", g.op("MaxPool", source.tensor, kernel_shape=size))
    last = g.op("Slice", highest, g.whole(-TEXTURE_CHANNELS), g.whole(2**31), g.whole(1))
    return g.op("Mul", g.op("Cast", last, to=TensorProto.FLOAT), source.scales[-TEXTURE_CHANNELS:])


def _histogram(g: Algebra, pixels: str, height: int, width: int) -> str:
    """It sums to 1. A pixel is shared among its nearest bins, so slight changes stay slight."""
    steps = [max(side // COLOUR_SAMPLES, 1) for side in (height, width)]
    starts = g.whole(*(step // 2 for step in steps))
    some = g.op("Slice", pixels, starts, g.whole(height, width), g.whole(1, 2), g.whole(*steps))
    count = len(range(steps[0] // 2, height, steps[0])) * len(range(steps[1] // 2, width, steps[1]))
    colours = g.op("Cast", g.op("Reshape", some, g.whole(0, count, 3)), to=TensorProto.INT32)
    distances = np.abs(np.arange(256) * (COLOUR_LEVELS - 1) / 255 - np.c_[:COLOUR_LEVELS]).T
    shares = g.op("Gather", (1 - distances).clip(0), g.op("Transpose", colours, perm=[0, 2, 1]))
    shares = g.op("Transpose", shares, perm=[0, 1, 3, 2])  # [n, 3, levels, pixels]
    red, green, blue = g.node_of_many(3, "Split", shares, g.whole(1, 1, 1), axis=1)
    pairs = g.op("Mul", g.op("Reshape", red, g.whole(0, -1, 1, count)), green)
    sums = g.op("MatMul", pairs, g.op("Transpose", blue, perm=[0, 1, 3, 2]))
    return g.op("Flatten", g.op("Mul", sums, 1 / count))


def _positions(g: Algebra, source: FeatureMap) -> str:  # [n, height · width, channels]
    # Channels last, as onnxruntime keeps integers, so that its own transposes cancel this one.
    x = g.op("Cast", g.op("Transpose", source.tensor, perm=CHANNELS_LAST), to=TensorProto.FLOAT)
    return g.op("Reshape", x, g.whole(0, -1, len(source.scales)))


def _unit_root(g: Algebra, x: str) -> str:
    x = g.op("Relu", x)
    return g.op("Sqrt", g.op("Div", x, g.op("Add", g.total(x), 1e-12)))


def _unit(g: Algebra, x: str, squared_length: float = 1) -> str:
    squares = g.op("Add", g.squares(x), 1e-12)
    return g.op("Mul", x, g.op("Sqrt", g.op("Div", squared_length, squares)))
