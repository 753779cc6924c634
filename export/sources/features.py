"""Finding the tensor that holds a network's features."""

import math
from collections.abc import Iterable, Iterator, Sequence

import onnx

from ...errors import BadArgument, BadExtractor
from ...extractors.extractor import MAX_DIM
from ..views import is_step
from .survey import WEIGHTED, Shape, Survey

IMAGENET_CLASSES = (1000, 1001)
LISTED = 12
_CLASSIFYING = (*WEIGHTED, "DynamicQuantizeLinear")
_RESHAPING = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Dropout")


def find_features(survey: Survey, layer: str | None) -> str:
    """The vector that enters the classifier, or a backbone's output."""
    nodes = image_nodes(survey.model, survey.input.name)
    if layer is not None:
        if any(layer in node.output for node in nodes) and len(survey.shapes.get(layer, ())) > 1:
            return layer
        raise BadArgument(f"the network has no layer {layer!r}. {_listing(survey)}")
    outputs = [value.name for value in survey.model.graph.output]
    tail = _tail(survey, nodes)
    if not tail and len(outputs) == 1 and len(survey.shapes.get(outputs[0], ())) == 4:
        return outputs[0]

    found: dict[str, str] = {}  # by the tensor that it is a reshaping of
    scores: set[str] = set()
    origin: dict[str, str] = {}
    for node in nodes:
        first = node.input[0]
        if node.op_type in _RESHAPING:
            origin[node.output[0]] = origin.get(first, first)
        if scores.intersection(node.input) or (node.op_type.endswith("Softmax") and first in tail):
            scores.update(node.output)
        elif node.op_type in _CLASSIFYING and first in tail and _width(survey, first) <= MAX_DIM:
            found[origin.get(first, first)] = first
            scores.update(node.output)
    for name in outputs:
        if name in tail and name not in scores and not _pools_scores(survey, nodes, name):
            found[origin.get(name, name)] = name
    if len(found) != 1:
        raise BadExtractor(f"it is not clear where the features are. {_listing(survey)}")
    return found.popitem()[1]


def candidates(survey: Survey) -> list[str]:
    """Lines that describe likely layers: the last of each shape, in the order of the graph."""
    last: dict[Shape, tuple[str, str]] = {}
    for node in image_nodes(survey.model, survey.input.name):
        shape = survey.shapes.get(node.output[0], ())
        if 2 <= len(shape) <= 4 and shape[0] == survey.batch and not is_step(node.output[0]):
            last.pop(shape, None)
            last[shape] = node.output[0], node.op_type
    return [f"{name!r}  {kind} {list(shape[1:])}" for shape, (name, kind) in last.items()]


def pooled_axes(survey: Survey, layer: str) -> tuple[int, ...]:
    """The axes of a tensor that are places in the image."""
    shape, given = survey.shapes[layer], survey.shapes[survey.input.name]
    if _is_vector(shape, survey.batch):
        return ()
    if shape[0] == survey.batch and len(shape) == 3:
        return (1,)  # a transformer's tokens
    if shape[0] == survey.batch and len(shape) == 4:
        height, width = given[1:3] if survey.layout.channels_last else given[2:]
        last, first = (abs(math.log(a / b * width / height)) for a, b in (shape[1:3], shape[2:]))
        if first != last:  # The two axes with the image's proportions are its own.
            return (2, 3) if first < last else (1, 2)
    raise BadExtractor(f"which axis of {layer!r} {list(shape)} holds channels is not clear")


def integer_coding(model: onnx.ModelProto, layer: str) -> list[str]:
    """The scale and zero point of a tensor that an integer operator reads."""
    for node in model.graph.node:
        integer = node.op_type.startswith(("QLinear", "QGemm", "Dequantize"))
        if integer and node.input[0] == layer and all(node.input[1:3]) and len(node.input) > 2:
            return list(node.input[1:3])
    return []


def image_nodes(model: onnx.ModelProto, image: str) -> list[onnx.NodeProto]:
    """Those whose values depend on the pixels."""
    reached, nodes = {image}, []
    for node in model.graph.node:
        if node.op_type not in ("Shape", "Size") and reached.intersection(inputs_of(node)):
            reached.update(filter(None, node.output))
            nodes.append(node)
    return nodes


def needed_for(nodes: Sequence[onnx.NodeProto], tensors: Iterable[str]) -> list[onnx.NodeProto]:
    needed, found = set(tensors), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(filter(None, inputs_of(node)))
            found.append(node)
    return found[::-1]


def inputs_of(node: onnx.NodeProto) -> Iterator[str]:
    """With what the branches of an If or a Loop read from outside."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from inputs_of(inner)


def _tail(survey: Survey, nodes: list[onnx.NodeProto]) -> set[str]:
    """The vectors from which no map is made again, as a squeeze-and-excite gate makes one."""
    vectors, before_a_map = set[str](), set[str]()
    for node in reversed(nodes):
        shapes = {name: survey.shapes[name] for name in node.output if name in survey.shapes}
        maps = (sum(size > 1 for size in shape[1:]) > 1 for shape in shapes.values())
        if any(maps) or _reads_a_map(survey, node) or before_a_map.intersection(node.output):
            before_a_map.update(filter(None, inputs_of(node)))
        vectors.update(name for name, shape in shapes.items() if _is_vector(shape, survey.batch))
    return vectors - before_a_map


def _pools_scores(survey: Survey, nodes: list[onnx.NodeProto], output: str) -> bool:
    """SqueezeNet does, and then looks like a backbone but for its width."""
    width = _width(survey, output)
    kernels = [survey.shapes[node.input[1]] for node in nodes if node.op_type == "Conv"]
    squeezed = bool(kernels) and kernels[-1][0] == width and kernels[-1][1] > 4 * width
    return squeezed or width in IMAGENET_CLASSES


def _reads_a_map(survey: Survey, node: onnx.NodeProto) -> bool:
    """Of a small image, a map may have shrunk to one place and look like a vector."""
    if len(survey.shapes.get(node.input[0], ())) != 4:
        return False
    if "Conv" in node.op_type and node.op_type in WEIGHTED:
        return survey.shapes[node.input[WEIGHTED[node.op_type]]][2:] != (1, 1)
    return node.op_type.endswith(("Pool", "ReduceMean"))


def _is_vector(shape: Shape, batch: int) -> bool:
    return len(shape) > 1 and shape[0] == batch and sum(size > 1 for size in shape[1:]) == 1


def _width(survey: Survey, name: str) -> int:
    return math.prod(survey.shapes[name][1:])


def _listing(survey: Survey) -> str:
    lines = candidates(survey)[-LISTED:]
    return "\n  ".join(["Name one with --layer; maps and tokens are averaged:", *lines])
