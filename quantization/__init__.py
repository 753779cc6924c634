"""Arrays to packed bits and back, with exact sizes."""

from .quantized import MAX_BITS, MIN_BITS, Quantized, packed_bytes, quantize
from .rotation import rotated, unrotated

__all__ = ["MAX_BITS", "MIN_BITS", "Quantized", "packed_bytes", "quantize", "rotated", "unrotated"]
