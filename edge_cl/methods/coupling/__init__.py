"""The two methods of Hocquet's thesis, on additive coupling blocks."""

from .factorized import FACTORIZED
from .independent import INDEPENDENT

__all__ = ["FACTORIZED", "INDEPENDENT"]
