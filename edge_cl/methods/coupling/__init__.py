"""The two methods of Hocquet's thesis, on additive coupling blocks."""

from .factorized import FactorizedHead
from .independent import IndependentHead

__all__ = ["FactorizedHead", "IndependentHead"]
