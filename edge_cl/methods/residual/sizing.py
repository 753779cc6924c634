"""Ranks and bit widths for a budget."""

import math
from bisect import bisect_right

from ...model.file_format import planned_bytes
from ...model.state import Plan
from ...quantization import MAX_BITS, MIN_BITS

MAX_SHARED_RANK = 384
MAX_CLASS_RANK = 64


class ResidualSizing:
    smallest = Plan(0, MIN_BITS, 0, MIN_BITS, MIN_BITS)

    def shared_bytes(self, dim: int, plan: Plan) -> int:
        return planned_bytes([(plan.shared_rank, dim, plan.shared_bits), (1, dim, MAX_BITS)], 3)

    def class_bytes(self, dim: int, plan: Plan) -> int:
        rows = [(1, dim, plan.mean_bits), (plan.class_rank, dim, plan.class_bits)]
        return planned_bytes(rows, 1)

    def choose(self, dim: int, classes: int, room_bytes: int) -> Plan:
        """Spend the bytes in the order in which they buy accuracy."""
        plan = self.smallest._replace(shared_bits=3)

        def size(plan: Plan) -> int:
            return self.shared_bytes(dim, plan) + classes * self.class_bytes(dim, plan)

        def raise_to(field: str, limit: int) -> bool:
            nonlocal plan
            options = [plan._replace(**{field: n}) for n in range(getattr(plan, field), limit + 1)]
            if options:
                plan = options[max(bisect_right(options, room_bytes, key=size), 1) - 1]
            return bool(getattr(plan, field) >= limit)

        shared_rank, class_rank = min(dim, MAX_SHARED_RANK), min(dim, MAX_CLASS_RANK)
        affordable_rows = room_bytes * 8 // (3 * dim)
        fair_share = int(min(affordable_rows / 3, 6.5 * math.sqrt(affordable_rows), shared_rank))
        for field, limit in [
            ("mean_bits", 3),
            ("shared_rank", fair_share),
            ("class_rank", min(2, class_rank)),
            ("mean_bits", 4),
            ("class_rank", min(24, class_rank)),
            ("mean_bits", 5),
            ("shared_bits", 4),
            ("class_bits", 3),
            ("class_rank", class_rank),
            ("shared_rank", shared_rank),
            ("mean_bits", MAX_BITS),
            *[
                (field, bits)
                for bits in (4, 6, MAX_BITS)
                for field in ("class_bits", "shared_bits")
            ],
        ]:
            if not raise_to(field, limit):
                break
        raise_to("class_rank", class_rank)
        raise_to("shared_rank", shared_rank)
        return plan
