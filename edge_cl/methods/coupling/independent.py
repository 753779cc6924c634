"""Thesis chapter 4: every class has its own low-rank matrices and nothing is shared."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from ...arrays import Array
from ...errors import Unsupported
from ...flows.coupling import LAYERS, Coupling
from ...model.limits import Shape
from ...model.state import ClassRecord, Model, Plan, Weights
from ...quantization import MAX_BITS
from ..interface import Method
from . import training
from .common import SAMPLE_SIZE, Architecture, CouplingSizing, Setup

MAX_RANK = 40


class IndependentSizing(CouplingSizing):
    smallest = Plan(0, MAX_BITS, 1, 4, 6)

    def shared_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return []

    def class_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return [(1, dim, plan.mean_bits), (LAYERS * plan.class_rank, dim, plan.class_bits)]

    def priorities(self, views: Sequence[int], room_bytes: int) -> list[tuple[str, int]]:
        rank = min(MAX_RANK, views[0] // 2)
        return [
            ("class_rank", min(16, rank)),
            ("mean_bits", MAX_BITS),
            ("class_bits", 6),
            ("class_rank", rank),
            ("class_bits", MAX_BITS),
        ]


def _setup(model: Model, x: Array, steps: int) -> Setup:
    start = training.cold_start(model.widths[0], model.plan.class_rank)
    return Setup(
        replace(model, shared=(Weights(),)),
        training.own_matrices_loss(squash=True),
        start,
        training.RATE,
    )


def _matrix(parameters: Sequence[Array]) -> Array:
    return training.join(parameters[:LAYERS], parameters[LAYERS:])


def _flow(model: Model, matrix: Array) -> Coupling:
    return Coupling(*training.split(matrix), squash=True)


def _import_classes(
    model: Model, records: Sequence[ClassRecord], combined: Sequence[ClassRecord], source: Model
) -> Model:
    if combined:
        raise Unsupported(f"{model.method} classes cannot be combined; keep or replace them")
    if model.plan != source.plan:
        raise Unsupported(
            f"{model.method} classes move only between models of the same plan; "
            "create both with the same budget and max_classes"
        )
    return reduce(Model.with_class, records, replace(model, shared=source.shared))


_own = Architecture(_setup, _matrix, _flow)
INDEPENDENT = Method(
    IndependentSizing(), SAMPLE_SIZE, _own.tables, _own.learn, import_classes=_import_classes
)
