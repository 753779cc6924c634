"""Numeric options."""

from numbers import Integral, Real

from ..errors import BadArgument


def whole_number(value: object, name: str, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise BadArgument(f"{name} is a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def share(value: object, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise BadArgument(f"{name} is a number above 0 and at most 1, not {value!r}")
    return float(value)
