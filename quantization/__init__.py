"""Arrays to packed bits and back, with exact sizes."""

from .quantized import MAX_BITS, MIN_BITS, Quantized, packed_bytes, quantize, stacked_values
from .rotation import rotated, unrotated

__all__ = [
    "MAX_BITS",
    "MIN_BITS",
    "Quantized",
    "packed_bytes",
    "quantize",
    "rotated",
    "stacked_values",
    "unrotated",
]
