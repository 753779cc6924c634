"""Thesis chapter 4: every class has its own low-rank matrices and nothing is shared."""

from collections.abc import Sequence
from functools import reduce

from ...arrays import Array
from ...errors import Unsupported
from ...flows.coupling import LAYERS, Coupling
from ...model.limits import Shape, Sizing
from ...model.state import ClassRecord, Model, Plan
from ...quantization import MAX_BITS
from . import training
from .head import CouplingHead, Setup, has_shapes

MAX_RANK = 40


class IndependentSizing(Sizing):
    smallest = Plan(0, MAX_BITS, 1, 4, 6)

    def shared_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return []

    def class_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return [(1, dim, plan.mean_bits), (LAYERS * plan.class_rank, dim, plan.class_bits)]

    def priorities(self, dim: int, room_bytes: int) -> list[tuple[str, int]]:
        rank = min(MAX_RANK, dim // 2)
        return [
            ("class_rank", min(16, rank)),
            ("mean_bits", MAX_BITS),
            ("class_bits", 6),
            ("class_rank", rank),
            ("class_bits", MAX_BITS),
        ]


class IndependentHead(CouplingHead):
    sizing = IndependentSizing()

    @classmethod
    def has_valid_weights(cls, model: Model) -> bool:
        shapes = cls.sizing.class_shapes(model.dim, model.plan)
        return has_shapes(model.shared, []) and all(
            has_shapes(r.weights, shapes) for r in model.classes
        )

    def adopted(self, model: Model, records: Sequence[ClassRecord]) -> Model:
        if model.plan != self.model.plan:
            raise Unsupported(
                f"{model.method} classes move only between models of the same plan; "
                "create both with the same budget and max_classes"
            )
        return reduce(Model.with_class, records, model)

    def _setup(self, x: Array, steps: int) -> Setup:
        start = training.cold_start(self.model.dim, self.model.plan.class_rank)
        return Setup(self, training.own_matrices_loss(squash=True), start, training.RATE)

    def _matrix(self, parameters: Sequence[Array]) -> Array:
        return training.join(parameters[:LAYERS], parameters[LAYERS:])

    def _flow(self, matrix: Array) -> Coupling:
        return Coupling(*training.split(matrix), squash=True)
