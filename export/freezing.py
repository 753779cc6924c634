"""A model and its extractor as one standard ONNX graph that answers as `predict` does."""

import json

import numpy as np
import onnx
from onnx import TensorProto, compose, helper

from ..arrays import Array
from ..decision import MIN_DISTANCE, Novelty
from ..errors import BadArgument, ExtractorMismatch, Unsupported
from ..extractors import Extractor
from ..extractors.identity import METADATA_PREFIX, onnx_identity
from ..extractors.network import RESAMPLE_KEY
from ..flows.features import starts
from ..inputs.images import WHOLE_FRAME
from ..inputs.resizing import Region, Resizer, Size
from ..learner import Learner
from ..methods.interface import TAIL
from ..prediction import Predictor
from .frozen_framing import resized
from .frozen_scorers import FrozenScorer, frozen_scorer
from .graph import FEATURES, Algebra, as_model, name_nodes
from .layers import PIXELS
from .portable import without_integers
from .sources.surgery import upgraded
from .sources.survey import image_input

REJECTED = -1
_FLOAT = np.finfo(np.float32)


def frozen(learner: Learner, frame: Size | None = None, *, integer: bool = False) -> bytes:
    """The ONNX file. docs/freezing.md describes its input, outputs and metadata.

    With `frame`, a width and a height, it takes whole frames and crops and resizes them itself.
    `integer` keeps the extractor's 8-bit operators, which few runtimes but onnxruntime take.
    """
    predictor, extractor, graph = learner.predictor(), learner.extractor, Algebra()
    model = predictor.model
    if extractor.takes_images:
        result = _from_pixels(_extractor_model(extractor), frame, model.region)
        if not integer:
            without_integers(result.graph, FEATURES)
    elif frame:
        raise BadArgument("this model takes feature vectors, not frames")
    else:
        given = helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, ["n", model.dim])
        result = as_model(helper.make_graph([], "classes", [given], []))
    batch = result.graph.input[0].type.tensor_type.shape.dim[0].dim_value or "n"
    for name, tensor in _answers(graph, predictor).items():
        graph.rename(tensor, name)
        kind = TensorProto.INT64 if name in ("class_id", "nearest") else TensorProto.FLOAT
        shape = [batch, len(model.classes)] if name == "probabilities" else [batch]
        result.graph.output.append(helper.make_tensor_value_info(name, kind, shape))
    graph.append_to(result.graph)
    name_nodes(result.graph)

    facts = {
        "labels": model.labels,
        "class_ids": [record.id for record in model.classes],
        "region": WHOLE_FRAME if frame else model.region,  # what is left for the caller to crop
        "revision": model.revision,
    }
    for name, value in facts.items():
        key = METADATA_PREFIX.decode() + name
        result.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))
    result.producer_name = "edge-cl"
    return bytes(result.SerializeToString())


def _answers(g: Algebra, predictor: Predictor) -> dict[str, str]:
    """`DecisionRule.__call__`, for a batch."""
    model = predictor.model
    views = [
        _prepared(g, g.columns(FEATURES, first, width), model.root)
        for first, width in zip(starts(model.widths), model.widths, strict=True)
    ]
    scorer = frozen_scorer(g, predictor.scorer, views)
    scores = scorer.scores()
    nearest = g.op("ArgMin", scores, axis=1)
    best = g.picked(scores, nearest)

    unit = g.op("Max", g.op("Max", best, g.op("Mul", best, -1.0)), 1.0)
    gaps = g.op(
        "Mul", g.op("Div", g.op("Sub", scores, best), unit), predictor.rule.sharpness / TAIL
    )
    odds = g.op("Pow", g.op("Add", gaps, 1.0), -TAIL)
    probabilities = g.op("Div", odds, g.total(odds))

    novelty = _novelty(g, predictor, scorer, nearest)
    accepted = g.op("LessOrEqual", novelty, min(predictor.rule.threshold, float(_FLOAT.max)))
    nearest_id = g.op("Gather", g.whole(*(record.id for record in model.classes)), nearest)
    columns = {
        "class_id": g.op("Where", accepted, nearest_id, g.whole(REJECTED)),
        "nearest": nearest,
        "confidence": g.picked(probabilities, nearest),
        "novelty": novelty,
    }
    flat = {name: g.op("Squeeze", column, g.whole(1)) for name, column in columns.items()}
    return flat | {"probabilities": probabilities}


def _novelty(g: Algebra, predictor: Predictor, scorer: FrozenScorer, nearest: str) -> str:
    """`Novelty.__call__`, with the numbers of the nearest class."""
    model, anything = predictor.model, np.zeros((1, sum(predictor.model.widths)), np.float32)
    each = [
        Novelty.of(predictor.scorer.distances(anything, at), record.distances, model.calibration)
        for at, record in enumerate(model.classes)
    ]
    span_weights, weights, offsets = map(np.array, zip(*each, strict=True))

    def of_nearest(values: Array) -> str:
        return g.op("Flatten", g.op("Gather", values, nearest))

    own, span = scorer.distances(nearest)
    logs = g.op("Log", g.op("Max", own, MIN_DISTANCE))
    if span is None:
        weights = weights[:, :-1]
    else:
        span = g.op("Add", g.total(g.op("Mul", span, of_nearest(span_weights))), 1.0)
        logs = g.op("Concat", logs, g.op("Log", span), axis=1)
    joined, far, steep = (
        g.op("Add", g.total(g.op("Mul", logs, of_nearest(weights[..., at]))), of_nearest(offset))
        for at, offset in enumerate(offsets.T)
    )
    return g.op("Max", joined, g.op("Min", far, steep))


def _prepared(g: Algebra, x: str, root: bool) -> str:
    """`prepare`, for one view."""
    above, below = g.op("Relu", x), g.op("Relu", g.op("Mul", x, -1.0))
    if root:
        above, below = g.op("Sqrt", above), g.op("Sqrt", below)
    # Bring the largest value to 1 first, so that no square overflows or vanishes in float32.
    size = g.op("Add", above, below)
    largest = g.picked(size, g.op("ArgMax", size, axis=1))
    x = g.op("Div", g.op("Sub", above, below), g.op("Max", largest, _FLOAT.tiny))
    return g.op("Div", x, g.op("Sqrt", g.op("Max", g.squares(x), _FLOAT.tiny)))


def _extractor_model(extractor: Extractor) -> onnx.ModelProto:
    if extractor.path is None:
        raise Unsupported("an extractor made from a function cannot go into an ONNX file")
    data = extractor.path.read_bytes()
    if onnx_identity(data).hex() != extractor.identity:
        raise ExtractorMismatch(f"{str(extractor.path)!r} has changed since it was loaded")
    return upgraded(onnx.load_from_string(data))


def _from_pixels(model: onnx.ModelProto, frame: Size | None, region: Region) -> onnx.ModelProto:
    """Rewire an extractor to lead from PIXELS to FEATURES, with no outputs yet."""
    graph = compose.add_prefix_graph(model.graph, "extractor/", inplace=True)
    given = image_input(model)
    pixels = helper.make_value_info(PIXELS, given.type)

    front, source = Algebra("frame/"), PIXELS
    if frame:
        _, height, width, _ = pixels.type.tensor_type.shape.dim
        settings = {entry.key: entry.value for entry in model.metadata_props}
        resizer = Resizer(width.dim_value, height.dim_value, settings.get(RESAMPLE_KEY, "bilinear"))
        source = resized(front, PIXELS, frame, region, resizer)
        width.dim_value, height.dim_value = frame
    front.rename(front.node("Identity", source), given.name)

    layers = [*graph.node, helper.make_node("Identity", [graph.output[0].name], [FEATURES])]
    del graph.input[:], graph.node[:], graph.output[:]
    graph.input.append(pixels)
    front.append_to(graph)
    graph.node.extend(layers)
    return model
