"""A backbone as an ONNX graph in float32, and the features that end either form of it."""

import numpy as np
import onnx
from onnx import TensorProto

from ..arrays import Array
from .graph import CHANNELS_FIRST, Graph
from .layers import PIXELS, Add, Backbone
from .views import FeatureMap, add_views


def float_layers(graph: Graph, backbone: Backbone) -> dict[str, str]:
    """Write the layers in float32. Returns the tensor of each, by the layer's name."""
    x = graph.node(
        "Cast", graph.node("Transpose", PIXELS, perm=CHANNELS_FIRST), to=TensorProto.FLOAT
    )
    # The mean cannot fold into the first layer as the deviation does: that layer pads with zeros.
    tensors = {
        PIXELS: graph.node("Sub", x, graph.constant(backbone.pixel_mean.reshape(1, 3, 1, 1)))
    }
    for layer in backbone.layers:
        if isinstance(layer, Add):
            x = graph.node("Add", *(tensors[source] for source in layer.sources))
        else:
            weights = graph.constant(layer.kernel), graph.constant(layer.bias)
            x = graph.node("Conv", tensors[layer.source], *weights, **layer.attributes)
            x = graph.node("Relu", x) if layer.relu else x
        tensors[layer.name] = x
    return tensors


def float_model(backbone: Backbone) -> onnx.ModelProto:
    graph = Graph()
    tensors = float_layers(graph, backbone)
    pooled = [
        graph.node("Flatten", graph.node("GlobalAveragePool", tensors[tap.layer]))
        for tap in backbone.taps
    ]
    return with_features(graph, backbone, pooled, tensors, {})


def with_features(
    graph: Graph,
    backbone: Backbone,
    pooled: list[str],
    tensors: dict[str, str],
    scales: dict[str, Array],
) -> onnx.ModelProto:
    """Finish with the taps side by side. `pooled` and `tensors` are in units of `scales`."""
    parts, factors = [], []
    for tap, x in zip(backbone.taps, pooled, strict=True):
        bounds = (graph.constant([number], np.int64) for number in (0, tap.channels, 1))
        parts.append(graph.node("Slice", x, *bounds))
        factors.append(tap.weight * scales.get(tap.layer, np.ones(tap.channels))[: tap.channels])
    joined = graph.node("Concat", *parts, axis=1)
    features = graph.node("Mul", joined, graph.constant(np.concatenate(factors)))
    model = graph.model(features, backbone.side, backbone.dim)
    if backbone.view_layers:
        early, middle, late = (
            FeatureMap(tensors[name], side, side, scales.get(name, np.ones(channels)))
            for name in backbone.view_layers
            for side, channels in [backbone.shape_of(name)]
        )
        add_views(model, early, middle, late, root=True)
    return model
