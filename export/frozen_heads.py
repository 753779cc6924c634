"""Each method's `scores` and `distance` as ONNX operators.

Shapes: n images, d features, c classes, k on the shortlist, r rows of a class.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from onnx import TensorProto

from ..arrays import Array
from ..flows.features import prepare
from ..methods.coupling.head import CouplingHead, scaled
from ..methods.head import Head
from ..methods.residual import ResidualHead
from ..methods.residual.ranking import SHORTLIST, Discount
from .graph import Algebra


class FrozenHead(Protocol):
    """Made from unit vectors [n, d] that have not had the rotation of `prepare`."""

    def scores(self) -> str:  # [n, c]
        ...

    def distance(self, position: str) -> str:  # [n, 1] -> [n, 1]
        ...


def frozen_head(graph: Algebra, head: Head, x: str) -> FrozenHead:
    rotation = prepare(np.eye(head.model.dim, dtype=np.float32), root=False)
    if isinstance(head, CouplingHead):
        return _Coupling(graph, head, graph.op("MatMul", x, rotation))
    assert isinstance(head, ResidualHead)
    return _Residual(graph, head, x, rotation.T)


class _Residual:
    """It uses only lengths and products, so the weights are turned back and x is left as it is."""

    def __init__(self, graph: Algebra, head: ResidualHead, x: str, back: Array) -> None:
        self._graph, self._x, self._back = graph, x, back
        self._first_pass, self._classes = head.scoring_parts()
        self._means = graph.constant(np.stack([each.mean for each in self._classes]) @ back)

    def scores(self) -> str:
        g, first, layer = self._graph, self._first_pass, self._first_pass.layer
        e = g.op("Sub", self._x, first.centre @ self._back)
        length = g.squares(e)
        if len(layer.basis):
            rows = layer.basis * layer.damping[:, None] @ self._back
            length = g.op("Sub", length, g.squares(g.op("MatMul", e, rows.T)))
        pulled = g.op("MatMul", e, (first.pulls @ self._back).T)
        scores = g.op("Sub", g.op("Div", length, layer.sigma**2), pulled)
        scores = g.op("Add", scores, first.offsets)

        layers = [each.ranking for each in self._classes]
        if not len(layers[0].codes):
            return scores
        hopes = g.op("Sub", scores, first.allowances)
        count = g.whole(min(SHORTLIST, len(layers)))
        _, shortlist = g.node_of_many(2, "TopK", hopes, count, largest=0)
        log_dets = g.op("Gather", [2 * each.log_det for each in layers], shortlist)
        gains = g.op("Add", self._discounts(layers, self._errors(shortlist), shortlist), log_dets)
        better = g.op("Sub", g.picked(scores, shortlist), gains)
        return g.op("ScatterElements", scores, shortlist, better, axis=1)

    def distance(self, position: str) -> str:
        g, layers = self._graph, [each.own for each in self._classes]
        errors = self._errors(position)
        length = g.squares(errors, keep=False)
        if not len(layers[0].codes):
            return length
        return g.op("Sub", length, self._discounts(layers, errors, position))

    def _errors(self, positions: str) -> str:  # [n, k] -> [n, k, d]
        g = self._graph
        return g.op("Sub", g.with_axis(self._x, 1), g.op("Gather", self._means, positions))

    def _discounts(self, layers: Sequence[Discount], errors: str, positions: str) -> str:  # [n, k]
        g = self._graph
        # These rows are most of the file. Half precision is still far finer than their 8 bits.
        codes = g.constant(np.stack([each.codes @ self._back for each in layers]), np.float16)
        rows = g.op("Cast", g.op("Gather", codes, positions), to=TensorProto.FLOAT)
        along = g.op("Squeeze", g.op("MatMul", rows, g.with_axis(errors, 3)), g.whole(3))
        scales = g.op("Gather", np.stack([each.numbers[0] for each in layers]), positions)
        return g.squares(g.op("Mul", along, scales), keep=False)


class _Coupling:
    def __init__(self, graph: Algebra, head: CouplingHead, x: str) -> None:
        self._graph, self._model = graph, head.model
        means, self._flows = head.scoring_parts()
        self._errors = graph.op("Sub", x, means)  # [c, n, d]

    def scores(self) -> str:
        g, flows, dim = self._graph, self._flows, self._model.dim
        errors = g.op("Mul", self._errors, scaled(np.ones(dim)))
        changed, read = g.node_of_many(2, "Split", errors, g.whole(dim // 2, -(-dim // 2)), axis=2)
        for down, up in zip(flows.downs, flows.ups, strict=True):
            hidden = g.op("MatMul", read, down.mT)
            step = g.op("MatMul", g.op("Tanh", hidden) if flows.squash else hidden, up)
            changed, read = read, g.op("Add", changed, step)
        lengths = self._lengths(g.op("Concat", changed, read, axis=2))
        return g.op("Div", lengths, [1 + 1 / record.images for record in self._model.classes])

    def distance(self, position: str) -> str:
        return self._graph.picked(self._lengths(self._errors), position)

    def _lengths(self, x: str) -> str:  # [c, n, d] -> [n, c]
        return self._graph.op("Transpose", self._graph.squares(x, keep=False), perm=[1, 0])
