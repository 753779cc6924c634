"""Writing ONNX graphs."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .layers import PIXELS

CHANNELS_FIRST, CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
OLDEST_OPSET, OPSET, IR_VERSION = 13, 17, 8
NEWEST_OPSET, NEWEST_IR_VERSION = 21, 10  # that onnxruntime 1.20, the oldest allowed, can load
FEATURES = "features"


class Graph:
    """Collects nodes and constants; each method returns the name of the tensor it made."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"{self._prefix}w{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values).astype(dtype), name))
        return name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._prefix}x{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def node_of_many(self, outputs: int, op: str, *inputs: str, **attributes: Any) -> list[str]:
        first = self.node(op, *inputs, **attributes)
        self._nodes[-1].output.extend(f"{first}_{slot}" for slot in range(1, outputs))
        return list(self._nodes[-1].output)

    def keep(self, node: onnx.NodeProto) -> None:
        """Take over a node of another graph."""
        self._nodes.append(node)

    def rename(self, tensor: str, name: str) -> None:
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [name if old == tensor else old for old in names]

    def append_to(self, graph: onnx.GraphProto) -> None:
        graph.node.extend(self._nodes)
        graph.initializer.extend(self._constants)

    def model(self, output: str, side: int, dim: int) -> onnx.ModelProto:
        """From uint8 pixels [n, side, side, 3] to `output`, the last node's, as [n, dim]."""
        assert self._nodes[-1].output == [output]
        self._nodes[-1].output[0] = FEATURES
        graph = helper.make_graph(
            self._nodes,
            "extractor",
            [helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, ["n", side, side, 3])],
            [helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, ["n", dim])],
            self._constants,
        )
        return as_model(graph)


class Algebra(Graph):
    """Only operators whose form is the same in every opset from 13 on, as an extractor's may be."""

    def op(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is not a tensor's name becomes a float32 constant."""
        names = (x if isinstance(x, str) else self.constant(x) for x in inputs)
        return self.node(op, *names, **attributes)

    def whole(self, *numbers: int) -> str:
        return self.constant(numbers, np.int64)

    def total(self, x: str, keep: bool = True) -> str:
        """Over the last axis."""
        return self.node("ReduceSum", x, self.whole(-1), keepdims=int(keep))

    def squares(self, x: str, keep: bool = True) -> str:
        return self.total(self.node("Mul", x, x), keep)

    def with_axis(self, x: str, axis: int) -> str:
        return self.node("Unsqueeze", x, self.whole(axis))

    def columns(self, x: str, first: int, count: int) -> str:
        return self.node("Slice", x, self.whole(first), self.whole(first + count), self.whole(1))

    def picked(self, x: str, columns: str) -> str:  # [n, c], [n, k] -> [n, k]
        return self.node("GatherElements", x, columns, axis=1)


def name_nodes(graph: onnx.GraphProto) -> None:
    """Older onnxruntimes name the nodes that they fuse after these, and then refuse twins."""
    for node in graph.node:
        node.name = node.name or f"{node.op_type} to {node.output[0]}"


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
