"""Thesis chapter 5: each layer's matrix is A·V_t·B, and only V_t [M, M] belongs to a class.

A lesson trains a free matrix W_t, moves A, B and the old V to minimise the drift constraint
(equation 5.4), and then trains V_t in the new bases.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...flows.coupling import LAYERS, Coupling
from ...model.limits import Shape
from ...model.state import Model, Plan, Weights
from ...quantization import MAX_BITS, quantize
from ..interface import Method
from . import training
from .common import SAMPLE_SIZE, Architecture, CouplingSizing, Setup, class_of

MAX_RANK = 64
CORE_RATE = 0.05
ALTERNATIONS = 3


class FactorizedSizing(CouplingSizing):
    # Bases and cores are rounded again at every lesson, so they stay at 8 bits.
    smallest = Plan(1, MAX_BITS, 1, MAX_BITS, 6)

    def shared_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return [(LAYERS * plan.shared_rank, dim, plan.shared_bits)]

    def class_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        rank = plan.shared_rank
        return [(1, dim, plan.mean_bits), (1, LAYERS * rank * rank, plan.class_bits)]

    def priorities(self, views: Sequence[int], room_bytes: int) -> list[tuple[str, int]]:
        return [("shared_rank", min(MAX_RANK, views[0] // 2)), ("mean_bits", MAX_BITS)]


def _bases(shared: Weights) -> tuple[list[Array], list[Array]]:
    """B and Aᵀ of each layer, with orthonormal rows."""
    (matrix,) = shared.matrices
    return training.split(matrix.values())


def _cores(matrix: Array, rank: int) -> Array:  # [..., 1, 4·M·M] -> [4, ..., M, M]
    return np.moveaxis(matrix.reshape(*matrix.shape[:-2], LAYERS, rank, rank), -3, 0)


def _matrix(cores: Sequence[Array]) -> Array:
    return np.reshape(cores, (1, -1))


def _flow(model: Model, matrix: Array) -> Coupling:
    (downs, ups), cores = model.shared[0].decoded(_bases), _cores(matrix, model.plan.shared_rank)
    return Coupling([v @ b for v, b in zip(cores, downs, strict=True)], ups, squash=False)


def _setup(model: Model, x: Array, steps: int) -> Setup:
    plan, rank = model.plan, model.plan.shared_rank
    start = training.cold_start(model.widths[0], rank)
    free = training.train(training.own_matrices_loss(squash=False), start, x, steps).parameters
    if model.classes:
        old = _cores(np.stack([class_of(r).matrix.values() for r in model.classes]), rank)
        old_downs, old_ups = model.shared[0].decoded(_bases)
    else:
        old = np.zeros((LAYERS, 0, rank, rank), np.float32)
        old_downs, old_ups = start[:LAYERS], start[LAYERS:]
    layers = map(least_drift, old_ups, old, old_downs, free[LAYERS:], free[:LAYERS])
    ups, cores, downs = zip(*layers, strict=True)
    *old_cores, new_core = np.stack(cores, axis=1)  # each [4, M, M]

    classes = tuple(
        replace(r, weights=(Weights((class_of(r).mean, quantize(_matrix(core), plan.class_bits))),))
        for r, core in zip(model.classes, old_cores, strict=True)
    )
    shared = Weights((quantize(training.join(downs, ups), plan.shared_bits),))
    moved = replace(model, shared=(shared,), classes=classes)

    def loss(cores: Sequence[Array], x: Array) -> tuple[float, Sequence[Array]]:
        value, by_downs, _ = _flow(moved, _matrix(cores)).loss(x)
        return value, [g @ b.T for g, b in zip(by_downs, shared.decoded(_bases)[0], strict=True)]

    return Setup(moved, loss, list(new_core), CORE_RATE)


def least_drift(
    up: Array, cores: Array, down: Array, new_up: Array, new_down: Array
) -> tuple[Array, Array, Array]:
    """Bases and cores that keep every upᵀ·core·down, and new_upᵀ·new_down, nearest to itself.

    Given one basis the best other one is an eigenvector problem, so the two alternate. Both lie
    in the span of the old and new rows, which keeps all of it at [2M, 2M].
    """
    rank = len(up)
    left, left_mix = np.linalg.qr(np.vstack([up, new_up]).T)
    right, right_mix = np.linalg.qr(np.vstack([down, new_down]).T)
    old = left_mix[:, :rank] @ cores @ right_mix[:, :rank].T
    targets = np.concatenate([old, (left_mix[:, rank:] @ right_mix[:, rank:].T)[None]])

    def leading(stack: Array) -> Array:
        return np.linalg.eigh((stack @ stack.mT).sum(axis=0))[1][:, ::-1][:, :rank]

    b = np.eye(targets.shape[2], dtype=np.float32)
    for _ in range(ALTERNATIONS):
        a = leading(targets @ b)
        b = leading(targets.mT @ a)
    return (left @ a).T, a.T @ targets @ b, (right @ b).T


_shared = Architecture(_setup, _matrix, _flow)
FACTORIZED = Method(FactorizedSizing(), SAMPLE_SIZE, _shared.tables, _shared.learn)
