"""What a graph takes, and the shape of every tensor in it, found by running it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from ...arrays import Array
from ...errors import BadArgument, BadExtractor
from ...extractors.network import start_session
from ...inputs.resizing import Size

Shape = tuple[int, ...]
MAX_FILE_BYTES = 2 * 10**9  # protobuf's limit, with room to spare
_INPUT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.UINT8)
_NO_TENSOR = ("SequenceConstruct", "SequenceEmpty", "SequenceInsert", "SplitToSequence", "ZipMap")
# Where each operator that multiplies by a matrix has that matrix.
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
_PRODUCTS = {"Gemm": 1, "MatMul": 1, "MatMulInteger": 1, "QGemm": 3, "QLinearMatMul": 3}
WEIGHTED = _CONVOLUTIONS | _PRODUCTS


class Layout(NamedTuple):
    channels_last: bool
    channels: int
    size: tuple[int | None, int | None]  # width and height, where they are fixed


@dataclass(frozen=True)
class Survey:
    model: onnx.ModelProto
    layout: Layout
    shapes: dict[str, Shape]

    @cached_property
    def input(self) -> onnx.ValueInfoProto:
        return image_input(self.model)

    @property
    def batch(self) -> int:
        return self.shapes[self.input.name][0]

    def operations(self) -> int:
        """Multiply-adds of the convolutions and matrix products."""
        total = 0
        for node in self.model.graph.node:
            if node.op_type in WEIGHTED:
                output = self.shapes[node.output[0]]
                matrix = self.shapes[node.input[WEIGHTED[node.op_type]]]
                if node.op_type in _CONVOLUTIONS:
                    total += math.prod(output) * math.prod(matrix[1:])
                else:
                    total += math.prod(output[:-1]) * math.prod(matrix[-2:])
        return total


def survey(model: onnx.ModelProto, size: Size) -> Survey:
    given, failure = image_input(model), ""
    declared = declared_shape(given)
    shapes = {weight.name: tuple(weight.dims) for weight in model.graph.initializer}
    names = [given.name]
    names += [n for node in model.graph.node if node.op_type not in _NO_TENSOR for n in node.output]
    probes = [
        helper.make_node("Shape", [name], [f"shape of {name}"]) for name in filter(None, names)
    ]
    probe = Runner(model, [node.output[0] for node in probes], probes)
    for layout in layouts(declared):
        if any(fixed not in (None, side) for fixed, side in zip(layout.size, size, strict=True)):
            raise BadArgument(f"this network takes images of {layout.size}, not {size}")
        sides = (*size[::-1], layout.channels)
        shape = (declared[0] or 1, *(sides if layout.channels_last else np.roll(sides, 1)))
        try:
            found = probe(np.zeros(shape))
        except BadExtractor as error:
            failure = failure or str(error)
            continue
        shapes |= {node.input[0]: tuple(s.tolist()) for node, s in zip(probes, found, strict=True)}
        return Survey(model, layout, shapes)
    raise BadExtractor(f"at {size[0]}x{size[1]}, {failure}")


class Runner:
    """Gives any tensors of a graph."""

    def __init__(
        self, model: onnx.ModelProto, outputs: Sequence[str], nodes: Iterable[onnx.NodeProto] = ()
    ) -> None:
        if model.ByteSize() > MAX_FILE_BYTES:
            raise BadExtractor("the network is larger than 2 GB, the most that one ONNX file holds")
        opened = onnx.ModelProto()
        opened.CopyFrom(model)
        opened.graph.node.extend(nodes)
        del opened.graph.output[:]
        opened.graph.output.extend(map(helper.make_empty_tensor_value_info, dict.fromkeys(outputs)))
        self._session, self._input = start_session(opened.SerializeToString()), image_input(model)
        self._outputs = list(outputs)

    def __call__(self, x: Array) -> list[Array]:
        kind = helper.tensor_dtype_to_np_dtype(self._input.type.tensor_type.elem_type)
        try:
            return list(self._session.run(self._outputs, {self._input.name: x.astype(kind)}))
        except Exception as error:  # onnxruntime's errors share no base class.
            raise BadExtractor(f"the network fails to run: {error}") from error


def image_input(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    weights = {tensor.name for tensor in model.graph.initializer}  # Old files list these as inputs.
    given: list[onnx.ValueInfoProto] = [v for v in model.graph.input if v.name not in weights]
    if len(given) != 1 or given[0].type.tensor_type.elem_type not in _INPUT_TYPES:
        found = ", ".join(map(helper.printable_value_info, given)) or "none"
        raise BadExtractor(f"an extractor's one input is float or uint8 images; this has {found}")
    return given[0]


def declared_shape(value: onnx.ValueInfoProto) -> list[int | None]:
    return [max(size.dim_value, 0) or None for size in value.type.tensor_type.shape.dim]


def layouts(shape: Sequence[int | None]) -> list[Layout]:
    """The ways to read an input's shape, with a stated channel count before an open one."""

    def each() -> Iterator[Layout]:
        for stated in (3, 1, None):
            if shape[1] == stated:
                yield Layout(False, stated or 3, (shape[3], shape[2]))
            if shape[3] == stated:
                yield Layout(True, stated or 3, (shape[2], shape[1]))

    if len(shape) != 4 or not (found := list(each())):
        raise BadExtractor(f"an input of shape {list(shape)} is no batch of colour or grey images")
    fixed = [layout for layout in found if shape[3 if layout.channels_last else 1]]
    return fixed[:1] or found
