"""Each method's `scores` and `distances` as ONNX operators.

Shapes: n images, d features, V views, c classes, k on the shortlist, r rows of a class.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from onnx import TensorProto

from ..arrays import Array
from ..flows.features import split
from ..methods.coupling.common import CouplingTables, scaled
from ..methods.interface import Scorer
from ..methods.residual.score import SHORTLIST, SharedTables, Tables, View
from ..quantization import rotated
from .graph import Algebra

TAKEN = 1e30  # added to the guess of a class that is on the shortlist already


class FrozenScorer(Protocol):
    """Made from the prepared features of each view, [n, width]."""

    def scores(self) -> str:  # [n, c]
        ...

    def distances(self, position: str) -> tuple[str, str | None]:  # [n, 1] -> [n, V] each
        """`own`, and `span` if the method has one."""


def frozen_scorer(graph: Algebra, tables: Scorer, views: Sequence[str]) -> FrozenScorer:
    if isinstance(tables, CouplingTables):
        rotation = rotated(np.eye(tables.means.shape[-1], dtype=np.float32))
        return _Coupling(graph, tables, graph.op("MatMul", views[0], rotation))
    assert isinstance(tables, Tables)
    return _Residual(graph, tables, views)


class _Residual:
    def __init__(self, graph: Algebra, tables: Tables, views: Sequence[str]) -> None:
        self._graph, self._tables, self._views = graph, tables, views
        self._classes = range(tables.stored)

    def scores(self) -> str:
        g, tables = self._graph, self._tables
        pairs = list(zip(tables.views, self._views, strict=True))
        shared = [self._shared_scores(view.tables, x) for view, x in pairs]
        guesses = g.op("Sub", self._weighted(shared, [*tables.usual_weights]), tables.margins)
        shortlist, one_hot = self._shortlist(guesses)

        chosen = g.op("ReduceSum", one_hot, g.whole(1), keepdims=0)  # [n, c]
        shares = tables.log_weights / min(SHORTLIST, tables.stored)
        weights = g.op("Softmax", g.op("MatMul", chosen, shares), axis=1)
        by_view = []
        for scores, (view, x) in zip(shared, pairs, strict=True):
            if view.layers.codes.shape[1]:
                taken = g.with_axis(self._taken(view, x, shortlist), 1)
                scores = g.op("Sub", scores, g.op("Flatten", g.op("MatMul", taken, one_hot)))
            by_view.append(scores)
        return self._weighted(by_view, [g.columns(weights, at, 1) for at in range(len(pairs))])

    def distances(self, position: str) -> tuple[str, str]:
        g, widths = self._graph, self._tables.widths
        near = [self._tables.neighbourhood(at) for at in self._classes]
        directions = near[0].directions
        codes, scales = np.stack([n.codes for n in near]), np.stack([n.scales for n in near])
        means, rank = np.stack([n.mean for n in near]), codes.shape[1] - directions
        own, span = [], []
        parts = zip(self._views, split(means, widths), split(codes, widths), strict=True)
        for at, (x, view_means, view_codes) in enumerate(parts):
            e = g.op("Sub", x, g.op("Flatten", g.op("Gather", view_means, position)))
            length, toward = g.squares(e), g.op("Mul", g.columns(e, 0, 1), 0.0)
            if codes.shape[1]:
                along = g.op("Flatten", self._products(view_codes, e, position))
                along = g.op(
                    "Mul", along, g.op("Flatten", g.op("Gather", scales[..., at], position))
                )
                if rank:
                    length = g.op("Sub", length, g.squares(g.columns(along, 0, rank)))
                if directions:
                    toward = g.squares(g.columns(along, rank, directions))
            own.append(length)
            span.append(toward)
        return g.op("Concat", *own, axis=1), g.op("Concat", *span, axis=1)

    def _shared_scores(self, tables: SharedTables, x: str) -> str:  # [n, c]
        g = self._graph
        e = g.op("Sub", x, tables.centre)
        length = g.squares(e)
        if len(tables.basis):
            along = g.op("MatMul", e, tables.basis.T * tables.damping)
            length = g.op("Sub", length, g.squares(along))
        linear = g.op("Sub", tables.biases, g.op("MatMul", e, tables.weights.T))
        return g.op("Add", linear, g.op("Div", length, tables.variance))

    def _shortlist(self, guesses: str) -> tuple[str, str]:
        """Positions [n, k] and the same as one-hot rows [n, k, c]. Few toolchains have TopK."""
        g, positions, rows = self._graph, [], []
        for _ in self._classes[:SHORTLIST]:
            positions.append(g.op("ArgMin", guesses, axis=1))
            same = g.op("Equal", g.op("Cast", positions[-1], to=TensorProto.FLOAT), self._classes)
            row = g.op("Cast", same, to=TensorProto.FLOAT)
            guesses = g.op("Add", guesses, g.op("Mul", row, TAKEN))
            rows.append(g.with_axis(row, 1))
        return g.op("Concat", *positions, axis=1), g.op("Concat", *rows, axis=1)

    def _taken(self, view: View, x: str, shortlist: str) -> str:  # [n, k]
        g, layers = self._graph, view.layers
        layers.unpack(self._classes)
        products = self._products(layers.codes, x, shortlist)
        along = g.op("Sub", products, g.op("Gather", layers.at_means, shortlist))
        along = g.op("Mul", along, g.op("Gather", layers.scales, shortlist))
        return g.op(
            "Add", g.squares(along, keep=False), g.op("Gather", 2 * layers.log_dets, shortlist)
        )

    def _products(self, codes: Array, x: str, positions: str) -> str:  # [c, r, d] -> [n, k, r]
        g = self._graph
        rows = g.op("Gather", g.constant(codes, np.float16), positions)  # TensorRT has no bare int8
        column = g.with_axis(g.with_axis(x, 1), 3)
        products = g.op("MatMul", g.op("Cast", rows, to=TensorProto.FLOAT), column)
        return g.op("Squeeze", products, g.whole(3))

    def _weighted(self, parts: Sequence[str], weights: Sequence[object]) -> str:
        total, *others = (self._graph.op("Mul", *pair) for pair in zip(parts, weights, strict=True))
        for other in others:
            total = self._graph.op("Add", total, other)
        return total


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

    def distances(self, position: str) -> tuple[str, None]:
        return self._graph.picked(self._lengths(self._errors), position), None

    def _lengths(self, x: str) -> str:  # [c, n, d] -> [n, c]
        return self._graph.op("Transpose", self._graph.squares(x, keep=False), perm=[1, 0])
