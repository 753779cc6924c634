"""A backbone as an ONNX graph of 8-bit integer operators."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from ..arrays import Array
from .activity import Activity
from .floating import with_features
from .graph import CHANNELS_FIRST, CHANNELS_LAST, Graph
from .layers import PIXELS, Add, Backbone, Conv
from .rounding import SIGNED_ZERO, choose_grids, rounded


def integer_model(backbone: Backbone, activity: dict[str, Activity]) -> onnx.ModelProto:
    graph = _IntegerGraph(backbone, activity)
    for layer in backbone.layers:
        if isinstance(layer, Add):
            graph.tensors[layer.name] = graph.add(layer)
        elif layer.source == PIXELS:
            graph.tensors[layer.name] = graph.stem(layer, backbone.stem_channels)
        else:
            graph.tensors[layer.name] = graph.conv(layer)
    pooled = [graph.pooled(tap.layer) for tap in backbone.taps]
    scales = {name: grid.scale for name, grid in graph.grids.items()}
    return with_features(graph, backbone, pooled, graph.tensors, scales)


class _IntegerGraph(Graph):
    def __init__(self, backbone: Backbone, activity: dict[str, Activity]) -> None:
        super().__init__()
        self.backbone, self.activity = backbone, activity
        self.grids = choose_grids(backbone, activity)
        self.tensors: dict[str, str] = {}
        self.one, self.weight_zero = self.constant(1.0), self.constant(0, np.int8)
        zeros = sorted({grid.zero for grid in self.grids.values()})
        self.zeros = {zero: self.constant(zero, np.uint8) for zero in zeros}

    def conv(self, layer: Conv) -> str:
        grids = self.grids[layer.source], self.grids[layer.name]
        weights = rounded(layer, *grids, self.activity[layer.source].mean, 0.0)
        return self._convolved(layer, self.tensors[layer.source], *weights, **layer.attributes)

    def stem(self, layer: Conv, channels: int) -> str:
        """Kernels are fast on multiples of four channels, so this regroups each row's bytes."""
        grids, side = (self.grids[PIXELS], self.grids[layer.name]), self.backbone.side
        offset = grids[0].zero - self.backbone.pixel_mean  # A zero point is one number, not three.
        codes, steps, bias = rounded(layer, *grids, np.zeros(3), offset)
        weights = _regrouped(codes, channels), np.tile(steps, 2), np.tile(bias, 2)
        x = self._reshaped(PIXELS, side, 3 * side // channels, channels)
        x = self._convolved(layer, x, *weights, strides=[2, 12 // channels], pads=[1, 1, 0, 0])
        x = self.node("Transpose", x, perm=CHANNELS_LAST)
        return self._reshaped(x, side // 2, side // 2, len(codes))

    def add(self, layer: Add) -> str:
        # The terms must share the sum's grid. A convolution by 1 moves the skipped one there.
        skipped, branch = layer.sources
        ones = np.ones_like(self.grids[skipped].scale)
        unit = Conv(layer.name, skipped, ones.reshape(-1, 1, 1, 1), 0 * ones, 1, False, ones, ones)
        coding, terms = (self.one, self.zeros[SIGNED_ZERO]), (self.conv(unit), self.tensors[branch])
        total = self.node("Add", *(self.node("DequantizeLinear", x, *coding) for x in terms))
        return self.node("QuantizeLinear", total, *coding)  # onnxruntime runs the four as one

    def pooled(self, name: str) -> str:
        # Channels last, as onnxruntime keeps them, so that its own transposes cancel these.
        x = self.node("Transpose", self.tensors[name], perm=CHANNELS_LAST)
        x = self.node("Cast", x, to=TensorProto.FLOAT)
        return self.node("ReduceMean", x, axes=[1, 2], keepdims=0)

    def _convolved(
        self, layer: Conv, x: str, codes: Array, steps: Array, bias: Array, **attributes: Any
    ) -> str:
        return self.node(
            "QLinearConv",
            *(x, self.one, self.zeros[self.grids[layer.source].zero]),
            *(self.constant(codes, np.int8), self.constant(steps), self.weight_zero),
            *(self.one, self.zeros[self.grids[layer.name].zero], self.constant(bias, np.int32)),
            **attributes,
        )

    def _reshaped(self, x: str, height: int, width: int, channels: int) -> str:
        x = self.node("Reshape", x, self.constant([-1, height, width, channels], np.int64))
        return self.node("Transpose", x, perm=CHANNELS_FIRST)


def _regrouped(kernel: Array, channels: int) -> Array:
    """A 3×3 kernel of stride 2 on pixels, as one that makes two outputs from each 12 bytes."""
    wide = np.zeros((2, *kernel.shape[:3], 8))  # [output, out, colour, row, pixel]
    wide[0, ..., 3:6], wide[1, ..., 5:8] = kernel, kernel
    rows = wide.transpose(0, 1, 3, 4, 2).reshape(2 * len(kernel), 3, -1, channels)
    return rows[:, :, 12 // channels - 1 :].transpose(0, 3, 1, 2)
