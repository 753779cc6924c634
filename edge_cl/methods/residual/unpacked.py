"""One class in RAM, ready to score."""

from functools import cached_property

import numpy as np

from ...arrays import Array
from ...model.state import ClassRecord
from ...threads import one_core
from ..head import RamUse
from . import coding
from .ranking import Discount, class_rows
from .shared import Shared

OBJECT_BYTES = 4000
LIBRARY_BYTES = 3_000_000  # BLAS's code and buffers
SKETCH_ROWS = 256


class Unpacked:
    """Each part is unpacked when it is first needed. Rows of zeros fill every class to `rank`."""

    def __init__(self, record: ClassRecord, shared: Shared, rank: int) -> None:
        self.record, self._shared, self._rank = record, shared, rank

    @cached_property
    @one_core()
    def mean(self) -> Array:
        return coding.decode_mean(self.record, self._shared)

    @cached_property
    @one_core()
    def white_mean(self) -> Array:
        return coding.decode_white_mean(self.record, self._shared)

    @cached_property
    @one_core()
    def ranking(self) -> Discount:
        density = coding.decode(self.record, self._shared)
        rows, log_det = class_rows(density, self._shared)
        return Discount.of(self._filled(rows), density.mean, log_det)

    @cached_property
    @one_core()
    def own(self) -> Discount:
        layer = coding.decode(self.record, self._shared).layer
        return Discount.of(self._filled(layer.basis * layer.damping[:, None]), self.mean)

    def _filled(self, rows: Array) -> Array:
        return np.vstack([rows, np.zeros((self._rank - len(rows), rows.shape[1]), rows.dtype)])


def ram_use(dim: int, classes: int, class_rank: int, shared_rank: int, settled: bool) -> RamUse:
    row = 4 * dim
    each = 3 * row + 2 * class_rank * dim + OBJECT_BYTES

    def decomposing(rank: int) -> int:  # LAPACK works on about four float64 squares
        return LIBRARY_BYTES + 32 * rank * rank + 2 * rank * row

    pooled_rank = (
        SKETCH_ROWS if settled else max(SKETCH_ROWS, min(dim, shared_rank + SKETCH_ROWS // 2))
    )
    return RamUse(
        shared_rank * row + classes * each,
        decomposing(shared_rank) // 2 + 2 * classes * row,
        decomposing(pooled_rank) + 2 * SKETCH_ROWS * row + 3 * classes * row,
    )
