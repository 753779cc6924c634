"""Byte counts as people type and read them."""

import re
from fractions import Fraction
from numbers import Real

from ..errors import BadArgument

_SIZE = re.compile(r"(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})\s*(?:([kmg])(i?))?(b|bytes?)?", re.I)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")  # as much of the world writes them


def parse_size(size: int | str) -> int:
    """Bytes. `k`, `kB` and `MB` are powers of 1000; `KiB` and `MiB` are powers of 1024."""
    if isinstance(size, Real) and not isinstance(size, bool) and size >= 0 and size % 1 == 0:
        return int(size)
    match = _SIZE.fullmatch(size.strip()) if isinstance(size, str) else None
    if match is None or (not match[2] and "." in match[1]):
        raise BadArgument(
            f"cannot read {size!r} as a size: write whole bytes, or a number and a unit such as "
            "256KiB, 256kB or 1.5MiB, with a decimal point and no thousands separator"
        )
    if _THOUSANDS.fullmatch(match[1]):
        raise BadArgument(
            f"in {size!r} the point could mark decimals or thousands: "
            f"write {match[1]}0 or {match[1].replace('.', '')}"
        )
    power = "kmg".index(match[2].lower()) + 1 if match[2] else 0
    return int(Fraction(match[1]) * (1024 if match[3] else 1000) ** power)


def format_size(size_bytes: int) -> str:
    if size_bytes < 1024:
        return f"{size_bytes} B"
    if size_bytes < 1024**2:
        return f"{size_bytes / 1024:.1f} KiB"
    return f"{size_bytes / 1024**2:.2f} MiB"
