"""One class in RAM, ready to score."""

from functools import cached_property

import numpy as np

from ...arrays import Array
from ...flows.affine import AffineLayer
from ...flows.threads import one_core
from ...model.state import ClassRecord
from . import coding
from .ranking import Discount, class_layer
from .shared import Shared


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
    def pull(self) -> Array:
        return self._shared.pull(self.mean)

    @cached_property
    @one_core()
    def ranking(self) -> Discount:
        """Its layer comes after the shared one; moving the rows back saves that on every image."""
        layer = class_layer(coding.decode(self.record, self._shared), self._shared)
        return Discount.of(self._shared.layer.forward(self._rows(layer)), self.mean, layer.log_det)

    @cached_property
    @one_core()
    def own(self) -> Discount:
        return Discount.of(self._rows(coding.decode(self.record, self._shared).layer), self.mean)

    def _rows(self, layer: AffineLayer) -> Array:
        rows = layer.basis * layer.damping[:, None]
        return np.pad(rows, ((0, self._rank - len(rows)), (0, 0)))
