"""Fewer features, so that each class takes fewer bytes (Hocquet, 2021, section 7.3)."""

from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto

from ..arrays import Array
from ..errors import BadArgument, BadImage
from ..flows.features import wants_root
from ..flows.gaussian import principal_rows
from ..inputs.numbers import whole_number
from .graph import FEATURES, Algebra

Method = Literal["project", "select"]
FEWEST_IMAGES = 20


def narrow(model: onnx.ModelProto, features: Array, width: int, method: Method) -> float:
    """Edit an extractor, given its features [n, d] of some images. Returns the variance kept."""
    width = whole_number(width, "the narrower width", 2, features.shape[1] - 1)
    if method not in ("project", "select"):
        raise BadArgument(f'features are narrowed by "project" or "select", not {method!r}')
    if len(features) < (fewest := max(FEWEST_IMAGES, 2 * width * (method == "project"))):
        raise BadImage(f"to {method} {width} features takes {fewest} images, not {len(features)}")
    root = wants_root(features)
    x = np.copysign(np.sqrt(np.abs(features)), features) if root else features
    x = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)

    g, wide = Algebra(f"narrow{width}/"), f"{FEATURES}/wide"
    (last,) = (node for node in model.graph.node if FEATURES in node.output)
    last.output[0] = wide
    if method == "select":
        columns = np.sort(np.argsort(-x.var(axis=0), kind="stable")[:width])
        output, kept = g.node("Gather", wide, g.whole(*columns), axis=1), x[:, columns]
    else:
        basis = _basis(x, width)
        if root:  # The learner would take it, but cannot once the features are mixed.
            wide = g.op("Mul", g.op("Sign", wide), g.op("Sqrt", g.op("Abs", wide)))
        matrix = g.node("Cast", g.constant(basis.T, np.float16), to=TensorProto.FLOAT)
        output, kept = g.node("MatMul", wide, matrix), x @ basis.T
    g.rename(output, FEATURES)
    g.append_to(model.graph)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = width
    return float(kept.var(axis=0).sum() / x.var(axis=0).sum())


def _basis(x: Array, width: int) -> Array:
    """Not centred, so that lengths and angles stay as they were."""
    rows = principal_rows(x, width)
    if len(rows) < width:
        raise BadImage(f"these images vary in only {len(rows)} directions; add others")
    basis: Array = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    # With its largest values negative, the learner takes the result for signed, as it is.
    basis[0] *= -np.sign(basis[0] @ x.mean(axis=0)) or 1
    return basis
