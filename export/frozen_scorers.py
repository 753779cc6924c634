"""Each method's `scores` and `distance` as ONNX operators.

Shapes: n images, d features, c classes, k on the shortlist, r rows of a class.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from onnx import TensorProto

from ..arrays import Array
from ..flows.features import prepare
from ..methods.coupling.common import CouplingTables, scaled
from ..methods.interface import Scorer
from ..methods.residual.score import SHORTLIST, Projection, Tables
from .graph import Algebra


class FrozenScorer(Protocol):
    """Made from unit vectors [n, d] that have not had the rotation of `prepare`."""

    def scores(self) -> str:  # [n, c]
        ...

    def distance(self, position: str) -> str:  # [n, 1] -> [n, 1]
        ...


def frozen_scorer(graph: Algebra, tables: Scorer, dim: int, x: str) -> FrozenScorer:
    rotation = prepare(np.eye(dim, dtype=np.float32), root=False)
    if isinstance(tables, CouplingTables):
        return _Coupling(graph, tables, graph.op("MatMul", x, rotation))
    assert isinstance(tables, Tables)
    return _Residual(graph, tables, x, rotation.T)


class _Residual:
    """It uses only lengths and products, so the weights are turned back and x is left as it is."""

    def __init__(self, graph: Algebra, tables: Tables, x: str, back: Array) -> None:
        self._graph, self._tables, self._x, self._back = graph, tables, x, back
        means = np.stack([each.for_distance.mean for each in tables.classes])
        self._means = graph.constant(means @ back)
        self._rank = max(len(each.for_distance.codes) for each in tables.classes)

    def scores(self) -> str:
        g, tables = self._graph, self._tables
        e = g.op("Sub", self._x, tables.centre @ self._back)
        length = g.squares(e)
        if len(tables.basis):
            rows = tables.basis * tables.damping[:, None] @ self._back
            length = g.op("Sub", length, g.squares(g.op("MatMul", e, rows.T)))
        linear = g.op("MatMul", e, (tables.weights @ self._back).T)
        scores = g.op("Sub", g.op("Div", length, tables.variance), linear)
        scores = g.op("Add", scores, tables.biases)
        if not self._rank:
            return scores

        own = [each.for_score for each in tables.classes]
        guesses, count = g.op("Sub", scores, tables.margins), g.whole(min(SHORTLIST, len(own)))
        _, shortlist = g.node_of_many(2, "TopK", guesses, count, largest=0)
        log_dets = g.op("Gather", [2 * each.log_det for each in own], shortlist)
        gains = g.op("Add", self._projected(own, self._errors(shortlist), shortlist), log_dets)
        better = g.op("Sub", g.picked(scores, shortlist), gains)
        return g.op("ScatterElements", scores, shortlist, better, axis=1)

    def distance(self, position: str) -> str:
        g, errors = self._graph, self._errors(position)
        length = g.squares(errors, keep=False)
        if not self._rank:
            return length
        own = [each.for_distance for each in self._tables.classes]
        return g.op("Sub", length, self._projected(own, errors, position))

    def _errors(self, positions: str) -> str:  # [n, k] -> [n, k, d]
        g = self._graph
        return g.op("Sub", g.with_axis(self._x, 1), g.op("Gather", self._means, positions))

    def _projected(self, own: Sequence[Projection], errors: str, positions: str) -> str:  # [n, k]
        g = self._graph
        # These rows are most of the file. Half precision is still far finer than their 8 bits.
        codes = g.constant(self._stacked([each.codes @ self._back for each in own]), np.float16)
        rows = g.op("Cast", g.op("Gather", codes, positions), to=TensorProto.FLOAT)
        along = g.op("Squeeze", g.op("MatMul", rows, g.with_axis(errors, 3)), g.whole(3))
        scales = g.op("Gather", self._stacked([each.scales for each in own]), positions)
        return g.squares(g.op("Mul", along, scales), keep=False)

    def _stacked(self, parts: Sequence[Array]) -> Array:
        """Rows of zeros fill every class to the same rank."""
        stack = np.zeros((len(parts), self._rank, *parts[0].shape[1:]), np.float32)
        for rows, part in zip(stack, parts, strict=True):
            rows[: len(part)] = part
        return stack


class _Coupling:
    def __init__(self, graph: Algebra, tables: CouplingTables, x: str) -> None:
        self._graph, self._tables = graph, tables
        self._errors = graph.op("Sub", x, tables.means)  # [c, n, d]

    def scores(self) -> str:
        g, flows, dim = self._graph, self._tables.flows, self._tables.means.shape[-1]
        errors = g.op("Mul", self._errors, scaled(np.ones(dim)))
        changed, read = g.node_of_many(2, "Split", errors, g.whole(dim // 2, -(-dim // 2)), axis=2)
        for down, up in zip(flows.downs, flows.ups, strict=True):
            hidden = g.op("MatMul", read, down.mT)
            step = g.op("MatMul", g.op("Tanh", hidden) if flows.squash else hidden, up)
            changed, read = read, g.op("Add", changed, step)
        lengths = self._lengths(g.op("Concat", changed, read, axis=2))
        return g.op("Div", lengths, 1 + 1 / self._tables.images[:, 0])

    def distance(self, position: str) -> str:
        return self._graph.picked(self._lengths(self._errors), position)

    def _lengths(self, x: str) -> str:  # [c, n, d] -> [n, c]
        return self._graph.op("Transpose", self._graph.squares(x, keep=False), perm=[1, 0])
