"""A graph's 8-bit tensors and convolutions, rewritten in float32 with the very same values.

Most toolchains refuse QLinearConv, and TensorRT takes uint8 only as an input. The usual way out,
QuantizeLinear around float layers, lets each runtime round in its own way. One flipped rounding
spreads through the later layers, and several answers in a hundred change. So here every sum is of
whole numbers, which float32 adds exactly in any order, and the rounding is spelled out.
"""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..arrays import Array
from .graph import Algebra
from .sources.features import inputs_of, needed_for

_REARRANGING = ("Gather", "Identity", "MaxPool", "Reshape", "Slice", "Tile", "Transpose")
_BEYOND_ANY_CODE = 1024.0


class _Codes(NamedTuple):
    """A float tensor that stands for an integer one, less `zero`."""

    tensor: str
    zero: Array  # a scalar of the integer tensor's type


def without_integers(graph: onnx.GraphProto, output: str) -> None:
    """Edit a graph from uint8 pixels. An operator that is not known here gets its integers back."""
    rewriter = _Rewriter(graph)
    for node in graph.node:
        rewriter.add(node)
    del graph.node[:]
    rewriter.append_to(graph)
    nodes = needed_for(graph.node, [output])
    needed = {name for node in nodes for name in inputs_of(node)}
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    del graph.node[:], graph.initializer[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.initializer.extend(weights)


class _Rewriter(Algebra):
    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__("extractor/float/")
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._quantizes = any(node.op_type == "QLinearConv" for node in graph.node)
        pixels = graph.input[0].name
        floats = self.node("Cast", pixels, to=TensorProto.FLOAT)
        self._codes = {pixels: _Codes(floats, np.zeros((), np.uint8))}

    def add(self, node: onnx.NodeProto) -> None:
        codes = self._as_codes(node) if len(node.output) == 1 and not node.domain else None
        if codes:
            self._codes[node.output[0]] = codes
            kind = helper.np_dtype_to_tensor_dtype(codes.zero.dtype)
            node = helper.make_node("Cast", [self._less(node.output[0], 0)], node.output, to=kind)
        elif node.input and (source := node.input[0]) in self._codes:
            if node.op_type == "Cast":
                node.input[0] = self._less(source, 0)
            elif node.op_type == "DequantizeLinear" and (coding := self._coding(*node.input[1:])):
                factors = self._less(source, int(coding[1])), self.constant(coding[0])
                node = helper.make_node("Mul", factors, node.output)
        self.keep(node)

    def _as_codes(self, node: onnx.NodeProto) -> _Codes | None:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        source = self._codes.get(node.input[0]) if node.input else None
        if source and node.op_type in _REARRANGING:
            x = self.node(node.op_type, source.tensor, *node.input[1:], **attributes)
            return source._replace(tensor=x)
        if node.op_type == "Cast" and attributes["to"] == TensorProto.UINT8:
            x = self._less(node.input[0], 0)
            return _Codes(x if source else self.node("Floor", x), np.zeros((), np.uint8))
        if node.op_type == "QuantizeLinear" and self._quantizes:
            coding = self._coding(*node.input[1:])
            return coding and self._rounded(self.op("Div", node.input[0], 2 * coding[0]), coding[1])
        if node.op_type == "QLinearConv" and self._stored.keys() >= set(node.input[1:]):
            values = [numpy_helper.to_array(self._stored[name]) for name in node.input[1:]]
            scale, zero, kernel, steps, kernel_zero, new_scale, new_zero, *bias = values
            # A power of two changes no digit, and keeps the sums in the range of float16.
            factors, powers = np.frexp(np.broadcast_to(scale * steps / new_scale, len(kernel)))
            rows = (-1, *[1] * (kernel.ndim - 1))
            kernel = kernel.astype(np.float32) - kernel_zero.reshape(rows)
            weights = np.ldexp(kernel, powers.reshape(rows)), *(np.ldexp(b, powers) for b in bias)
            x = self.op("Conv", self._less(node.input[0], zero.item()), *weights, **attributes)
            # Without this Clip, runtimes fold the factors into the weights, and round those.
            x = self.op("Clip", x, -_BEYOND_ANY_CODE, _BEYOND_ANY_CODE)
            return self._rounded(self.op("Mul", x, factors.reshape(rows[:-1]) / 2), new_zero)
        return None

    def _rounded(self, half: str, zero: Array) -> _Codes:
        """Twice `half`, in the range of its type, with ties to even. RKNN has no Round."""
        limits, zero = np.iinfo(zero.dtype), zero.reshape(())
        half = self.op("Clip", half, (limits.min - int(zero)) / 2, (limits.max - int(zero)) / 2)
        up, down = self.op("Add", half, 0.25), self.op("Sub", 0.25, half)
        return _Codes(self.op("Sub", self.op("Floor", up), self.op("Floor", down)), zero)

    def _less(self, name: str, zero: int) -> str:
        """An integer tensor of the old graph, less `zero`, in float."""
        if codes := self._codes.get(name):
            x, shift = codes.tensor, int(codes.zero) - zero
        else:
            x, shift = self.node("Cast", name, to=TensorProto.FLOAT), -zero
        return self.op("Add", x, shift) if shift else x

    def _coding(self, *names: str) -> tuple[Array, Array] | None:
        """A scale and a zero point, if both are constants and hold for the whole tensor."""
        if len(names) != 2 or not self._stored.keys() >= set(names):
            return None
        scale, zero = (numpy_helper.to_array(self._stored[name]) for name in names)
        usual = scale.size == 1 and scale.dtype == np.float32 and zero.dtype.kind in "iu"
        return (scale.reshape(()), zero.reshape(())) if usual else None
