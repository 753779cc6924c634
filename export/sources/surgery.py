"""Cutting a network at its features, and putting its preprocessing in front."""

import math

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper, version_converter

from ...errors import BadExtractor
from ...extractors.network import RESAMPLE_KEY
from ..graph import (
    CHANNELS_FIRST,
    FEATURES,
    IR_VERSION,
    NEWEST_IR_VERSION,
    NEWEST_OPSET,
    OLDEST_OPSET,
    Algebra,
)
from ..layers import PIXELS
from ..preprocessing import LUMA, Preprocessing
from ..views import FeatureMap, add_views, set_views, views_of
from .features import image_nodes, inputs_of, integer_coding, needed_for, pooled_axes
from .maps import Map
from .survey import Survey

INSIDE = "network/"


def as_extractor(
    survey: Survey, layer: str, preprocessing: Preprocessing, *, repeated: bool = False
) -> onnx.ModelProto:
    """A fixed batch size is edited down to one, unless the image is to be `repeated` to fill it."""
    model = onnx.ModelProto()
    model.CopyFrom(survey.model)
    if survey.batch > 1 and not repeated:
        _shrink_batch(model, survey)
    _keep_only(model.graph, [layer, *integer_coding(model, layer)])
    inside = compose.add_prefix_graph(model.graph, INSIDE, rename_inputs=True, inplace=True)

    front = Algebra("input/")
    x = _prepared(front, survey, preprocessing)
    if repeated:
        x = front.node("Tile", x, front.whole(survey.batch, 1, 1, 1))
    front.rename(x, INSIDE + survey.input.name)

    back, shape = Algebra("output/"), survey.shapes[layer]
    x = _floats(back, survey, layer)
    if axes := pooled_axes(survey, layer):
        places = math.prod(shape[axis] for axis in axes)
        x = back.op("Div", back.node("ReduceSum", x, back.whole(*axes), keepdims=0), places)
    back.rename(back.node("Flatten", x), FEATURES)

    dim = math.prod(size for axis, size in enumerate(shape) if axis and axis not in axes)
    sides = preprocessing.resizer.height, preprocessing.resizer.width
    graph = helper.make_graph(
        [],
        "extractor",
        [helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, [1, *sides, 3])],
        [helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, [1, dim])],
        inside.initializer,
    )
    front.append_to(graph)
    graph.node.extend(inside.node)
    back.append_to(graph)
    result = helper.make_model(
        graph,
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=model.ir_version,
        doc_string=model.doc_string,
    )
    result.metadata_props.add(key=RESAMPLE_KEY, value=preprocessing.resample)
    if layer == survey.model.graph.output[0].name:
        set_views(result, views_of(survey.model))
    return result


def add_views_of(model: onnx.ModelProto, survey: Survey, maps: list[Map], root: bool) -> None:
    """Edit what `as_extractor` made of the same survey."""
    g, sources = Algebra("maps/"), []
    for name, height, width, channels, channels_last in maps:
        x = _floats(g, survey, name)
        if len(survey.shapes[name]) == 3:
            patches = g.node("Slice", x, g.whole(-height * width), g.whole(2**31), g.whole(1))
            x = g.node("Reshape", patches, g.whole(0, height, width, channels))
        x = g.node("Transpose", x, perm=CHANNELS_FIRST) if channels_last else x
        sources.append(FeatureMap(x, height, width, np.ones(channels)))
    g.append_to(model.graph)
    early, middle, late = sources
    add_views(model, early, middle, late, root)


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """To an opset in which `Algebra` can write, and that every allowed onnxruntime reads."""
    for opset in (o.version for o in model.opset_import if o.domain in ("", "ai.onnx")):
        if opset != (nearest := min(max(opset, OLDEST_OPSET), NEWEST_OPSET)):
            try:
                model = version_converter.convert_version(model, nearest)
            except (RuntimeError, version_converter.ConvertError) as error:
                raise BadExtractor(
                    f"export the network at an opset from {OLDEST_OPSET} to {NEWEST_OPSET}, "
                    f"not {opset}: {error}"
                ) from error
    # Later versions add only types of number, which need a later opset too.
    model.ir_version = min(max(model.ir_version, IR_VERSION), NEWEST_IR_VERSION)
    return model


def _floats(g: Algebra, survey: Survey, name: str) -> str:
    """A tensor of the source, for one image."""
    x = INSIDE + name
    if coding := integer_coding(survey.model, name):
        x = g.node("DequantizeLinear", x, *(INSIDE + part for part in coding))
    x = g.node("Cast", x, to=TensorProto.FLOAT)
    return g.node("Slice", x, g.whole(0), g.whole(1)) if survey.batch > 1 else x


def _prepared(g: Algebra, survey: Survey, preprocessing: Preprocessing) -> str:
    kind, grey = survey.input.type.tensor_type.elem_type, survey.layout.channels == 1
    x = g.node("Identity", PIXELS)
    if grey:
        x = g.total(g.op("Mul", g.node("Cast", x, to=TensorProto.FLOAT), LUMA))
        x = g.node("Round", x) if kind == TensorProto.UINT8 else x
    elif preprocessing.color_order == "bgr":
        x = g.node("Gather", x, g.whole(2, 1, 0), axis=3)
    if not survey.layout.channels_last:
        x = g.node("Transpose", x, perm=CHANNELS_FIRST)
    if kind != TensorProto.UINT8:
        along = (-1,) if survey.layout.channels_last else (-1, 1, 1)
        mean, std = (255 * np.reshape(v, along) for v in (preprocessing.mean, preprocessing.std))
        x = g.op("Mul", g.op("Sub", g.node("Cast", x, to=TensorProto.FLOAT), mean), 1 / std)
    return g.node("Cast", x, to=kind)


def _shrink_batch(model: onnx.ModelProto, survey: Survey) -> None:
    """Exporters write a fixed batch size into every reshaping."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    for node in image_nodes(model, survey.input.name):
        if node.op_type == "Reshape" and (stored := constants.get(node.input[1])) and stored.dims:
            shape = numpy_helper.to_array(stored).copy()
            if shape[0] > 0 and shape[0] % survey.batch == 0:
                shape[0] //= survey.batch
                node.input[1] = f"{node.output[0]} for one image"
                graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))


def _keep_only(graph: onnx.GraphProto, outputs: list[str]) -> None:
    """What they are made from. Comments go too: PyTorch's hold the paths of the user's code."""
    nodes = needed_for(graph.node, outputs)
    needed = {*outputs, *(name for node in nodes for name in inputs_of(node))}
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    for part in (*nodes, *weights):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    del graph.node[:], graph.initializer[:], graph.output[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.initializer.extend(weights)
