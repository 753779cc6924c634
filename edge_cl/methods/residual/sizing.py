"""The sizes of the residual method, and what buys it the most accuracy."""

import math

from ...model.limits import Shape, Sizing
from ...model.state import Plan
from ...quantization import MAX_BITS, MIN_BITS
from . import tiers

MAX_SHARED_RANK = 256
MAX_CLASS_RANK = 64


class ResidualSizing(Sizing):
    smallest = Plan(0, MIN_BITS, 0, MIN_BITS, MIN_BITS)
    shared_numbers, class_numbers = 3, 2

    def shared_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return [*tiers.shapes(plan.shared_rank, dim, plan.shared_bits), (1, dim, MAX_BITS)]

    def class_shapes(self, dim: int, plan: Plan) -> list[Shape]:
        return [(1, dim, plan.mean_bits), *tiers.shapes(plan.class_rank, dim, plan.class_bits)]

    def priorities(self, dim: int, room_bytes: int) -> list[tuple[str, int]]:
        shared_rank, class_rank = min(dim, MAX_SHARED_RANK), min(dim, MAX_CLASS_RANK)
        rows = room_bytes * 8 / (3 * dim)  # how many of 3 bits the room would hold
        fair_share = int(min(rows / 5, 6 * math.sqrt(rows), shared_rank))
        return [
            ("mean_bits", 3),
            ("shared_rank", fair_share),
            ("class_rank", min(3, class_rank)),
            ("shared_bits", 3),
            ("class_rank", min(12, class_rank)),
            ("mean_bits", 4),
            ("class_rank", min(20, class_rank)),
            ("shared_bits", 4),
            ("class_bits", 3),
            ("mean_bits", 5),
            ("class_rank", class_rank),
            ("shared_rank", shared_rank),
            ("mean_bits", MAX_BITS),
            *[
                (field, bits)
                for bits in (4, 6, MAX_BITS)
                for field in ("class_bits", "shared_bits")
            ],
        ]
