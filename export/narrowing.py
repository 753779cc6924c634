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
from .graph import FEATURES, Algebra, name_nodes
from .views import set_views, views_of

Method = Literal["project", "select"]
FEWEST_IMAGES = 20
NARROWEST_VIEW = 2


def narrow(model: onnx.ModelProto, features: Array, width: int, method: Method) -> float:
    """Edit an extractor, given its features [n, d] of some images. Returns the variance kept.

    Views are not mixed, so that the learner can still weigh them.
    """
    views = views_of(model)
    edges = np.cumsum([0, *views.values()] if views else [0, features.shape[1]])
    fewest = NARROWEST_VIEW * (len(edges) - 1)
    width = whole_number(width, "the narrower width", fewest, features.shape[1] - 1)
    if method not in ("project", "select"):
        raise BadArgument(f'features are narrowed by "project" or "select", not {method!r}')
    if len(features) < (fewest := max(FEWEST_IMAGES, 2 * width * (method == "project"))):
        raise BadImage(f"to {method} {width} features takes {fewest} images, not {len(features)}")
    root = not views and wants_root(features)
    x = np.copysign(np.sqrt(np.abs(features)), features) if root else features
    x = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)
    parts = np.split(x, edges[1:-1], axis=1)

    g, wide = Algebra(f"narrow{width}/"), f"{FEATURES}/wide"
    (last,) = (node for node in model.graph.node if FEATURES in node.output)
    last.output[0] = wide
    if method == "select":
        shares = _shares([part.shape[1] for part in parts], width)
        orders = (np.argsort(-part.var(axis=0), kind="stable") for part in parts)
        chosen = [np.sort(order[:share]) for order, share in zip(orders, shares, strict=True)]
        columns = np.concatenate([some + edge for some, edge in zip(chosen, edges, strict=False)])
        output, kept = g.node("Gather", wide, g.whole(*columns), axis=1), x[:, columns]
    else:
        rows = [principal_rows(part, width) for part in parts]
        if (found := sum(map(len, rows))) < width or min(map(len, rows)) < NARROWEST_VIEW:
            raise BadImage(f"these images vary in only {found} directions; add others")
        shares = _shares(list(map(len, rows)), width)
        bases = [_basis(some[:n], part) for some, n, part in zip(rows, shares, parts, strict=True)]
        # The learner would take the root, but cannot once the features are mixed.
        output = _projected(g, _signed_root(g, wide) if root else wide, bases)
        kept = np.hstack([part @ basis.T for part, basis in zip(parts, bases, strict=True)])
    g.rename(output, FEATURES)
    g.append_to(model.graph)
    name_nodes(model.graph)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = width
    set_views(model, dict(zip(views, shares, strict=False)))
    return float(kept.var(axis=0).sum() / x.var(axis=0).sum())


def _shares(limits: list[int], width: int) -> list[int]:
    """Equal, as far as each view has that many.

    Shares by variance starve meaning for layout, which cost 4 to 15 points on training splits.
    """
    turns = sorted((turn, view) for view, limit in enumerate(limits) for turn in range(limit))
    return [sum(view == at for _, view in turns[:width]) for at in range(len(limits))]


def _basis(rows: Array, x: Array) -> Array:
    """Not centred, so that lengths and angles stay as they were."""
    basis: Array = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    # With its largest values negative, the learner takes the result for signed, as it is.
    basis[0] *= -np.sign(basis[0] @ x.mean(axis=0)) or 1
    return basis


def _signed_root(g: Algebra, x: str) -> str:
    above, below = (g.op("Sqrt", g.op("Relu", y)) for y in (x, g.op("Mul", x, -1.0)))
    return g.op("Sub", above, below)


def _projected(g: Algebra, x: str, bases: list[Array]) -> str:
    start, parts = 0, []
    for basis in bases:
        stop = start + basis.shape[1]
        part = g.node("Slice", x, g.whole(start), g.whole(stop), g.whole(1))
        matrix = g.node("Cast", g.constant(basis.T, np.float16), to=TensorProto.FLOAT)
        parts.append(g.node("MatMul", part, matrix))
        start = stop
    return g.node("Concat", *parts, axis=1)
