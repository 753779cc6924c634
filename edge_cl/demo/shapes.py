"""Machine parts seen from above. Each maps coordinates from -1 to 1 to a height; 0 is no part."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..arrays import Array

Shape = Callable[[Array, Array], Array]


def _solid(depth: Array, height: float = 0.12, bevel: float = 0.04) -> Array:
    """A bevelled slab, from how far inside its outline each point is."""
    slab: Array = height * np.clip(depth / bevel, 0, 1) ** 0.7
    return slab


def _disc(x: Array, y: Array, radius: float) -> Array:
    depth: Array = radius - np.hypot(x, y)
    return depth


def _box(x: Array, y: Array, half_width: float | Array, half_height: float | Array) -> Array:
    depth: Array = np.minimum(half_width - np.abs(x), half_height - np.abs(y))
    return depth


def _polygon(x: Array, y: Array, radius: float, sides: int) -> Array:
    angle = np.arctan2(y, x) % (2 * np.pi / sides) - np.pi / sides
    depth: Array = radius - np.hypot(x, y) * np.cos(angle)
    return depth


def _round(offset: Array, radius: float | Array) -> Array:
    """A wire or rod, from the distance to its axis."""
    height: Array = np.sqrt(np.clip(np.square(radius) - offset**2, 0, None))
    return height


def _all(*depths: Array) -> Array:
    inside: Array = np.min(depths, axis=0)
    return inside


def _any(*depths: Array) -> Array:
    inside: Array = np.max(depths, axis=0)
    return inside


def washer(x: Array, y: Array, hole: float = 0.3) -> Array:
    return _solid(_all(_disc(x, y, 0.7), -_disc(x, y, hole)), 0.05)


def nut(x: Array, y: Array, sides: int = 6) -> Array:
    return _solid(_all(_polygon(x, y, 0.55, sides), -_disc(x, y, 0.3)), 0.2, 0.09)


def gear(x: Array, y: Array, teeth: int = 14, windows: int = 0) -> Array:
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    rim = 0.72 + 0.09 * np.clip(2 * np.sin(teeth * angle), -1, 1) - radius
    window = _all(0.14 - np.abs(radius - 0.4), 0.2 * np.cos(windows * angle + np.pi) + 0.05)
    return _solid(_all(rim, radius - 0.12, -window)) + _solid(_all(0.22 - radius, radius - 0.12))


def bolt(x: Array, y: Array, threaded_from: float = -0.1) -> Array:
    thread = 0.025 * np.sin(70 * x + 12 * y) * (x > threaded_from)
    shank = _round(y, 0.16 + thread) * (np.abs(x - 0.1) < 0.75)
    return _any(shank, _solid(_box(x + 0.7, y, 0.13, 0.32), 0.3, 0.1))


def screw(x: Array, y: Array) -> Array:
    taper = np.clip((0.9 - x) * 0.4, 0, 0.1) * (1 + 0.4 * np.sin(45 * x + 20 * y))
    return _round(y, np.maximum(taper, np.clip(-0.5 - x, 0, 0.3))) * (x > -0.8)


def nail(x: Array, y: Array) -> Array:
    shaft = _round(y, np.clip((0.92 - x) * 0.3, 0, 0.05)) * (x > -0.9)
    return _any(shaft, _solid(_box(x + 0.88, y, 0.03, 0.15), bevel=0.02))


def spring(x: Array, y: Array) -> Array:
    coil = (x + 0.25 * y + 0.09) % 0.18 - 0.09
    height: Array = _round(coil, 0.05) * (_box(x, y, 0.8, 0.3) > 0) * (1 + 4 * _round(y, 0.3))
    return height


def bearing(x: Array, y: Array) -> Array:
    radius, angle = np.hypot(x, y), np.arctan2(y, x) % (np.pi / 5) - np.pi / 10
    balls = _round(np.hypot(radius - 0.48, 0.48 * angle), 0.12)
    return _any(balls, _solid(0.08 - np.abs(radius - 0.68)), _solid(0.07 - np.abs(radius - 0.29)))


def o_ring(x: Array, y: Array) -> Array:
    return _round(_disc(x, y, 0.65), 0.08)


def circlip(x: Array, y: Array) -> Array:
    band = _all(_disc(x + 0.04, y, 0.7), -_disc(x, y, 0.55), np.abs(y) - 0.12 * np.sign(x))
    lug = np.hypot(x - 0.62, np.abs(y) - 0.25)
    return _solid(_all(_any(band, 0.14 - lug), lug - 0.05), 0.04)


def bracket(x: Array, y: Array) -> Array:
    arms = _any(_box(x, y - 0.4, 0.6, 0.2), _box(x + 0.4, y, 0.2, 0.6))
    holes = _disc(np.abs(x) - 0.4, np.abs(y) - 0.4, 0.08)
    return _solid(_all(arms, -holes), 0.05)


def flange(x: Array, y: Array) -> Array:
    holes = _disc(np.abs(x) - 0.4, np.abs(y) - 0.4, 0.09)
    bore = -_disc(x, y, 0.2)
    return _solid(_all(_disc(x, y, 0.78), -holes, bore)) + _solid(_all(_disc(x, y, 0.36), bore))


def wrench(x: Array, y: Array) -> Array:
    body = _any(_box(x, y, 0.6, 0.09), _disc(np.abs(x) - 0.65, y, 0.25))
    return _solid(_all(body, -_box(x - 0.8, y, 0.22, 0.11), -_polygon(x + 0.65, y, 0.13, 6)), 0.06)


def wing_nut(x: Array, y: Array) -> Array:
    wings = _solid(_disc(np.abs(x) - 0.52, y + 0.2, 0.3), 0.06)
    return _any(wings, _round(x, 0.24 + 0.15 * y) * (np.abs(y - 0.15) < 0.25))


def hex_key(x: Array, y: Array) -> Array:
    return _solid(_any(_box(x, y + 0.25, 0.8, 0.07), _box(x - 0.73, y, 0.07, 0.3)), 0.08, 0.06)


def chain_link(x: Array, y: Array) -> Array:
    return _round(_disc(np.clip(np.abs(x) - 0.4, 0, None), y, 0.3), 0.11)


def plate(x: Array, y: Array) -> Array:
    holes = _disc(x % 0.4 - 0.2, np.abs(y) - 0.2, 0.09)
    return _solid(_all(_box(x, y, 0.8, 0.42), -holes), 0.05)


def dowel(x: Array, y: Array) -> Array:
    return _round(y, np.clip(0.85 - np.abs(x), 0, 0.17)) * (np.abs(x) < 0.74)


def u_bolt(x: Array, y: Array) -> Array:
    thread = 0.015 * np.sin(80 * x) * (x > 0.25)
    return _round(_disc(np.minimum(x + 0.2, 0), y, 0.42), 0.08 + thread) * (x < 0.7)


def star_washer(x: Array, y: Array) -> Array:
    teeth = 0.4 + 0.1 * np.sign(np.sin(10 * np.arctan2(y, x)))
    return _solid(_all(_disc(x, y, 0.68), np.hypot(x, y) - teeth), 0.04)


PARTS: dict[str, Shape] = {
    "bolt": bolt,
    "hex nut": nut,
    "washer": washer,
    "gear": gear,
    "spring": spring,
    "bearing": bearing,
    "bracket": bracket,
    "wrench": wrench,
    "screw": screw,
    "o-ring": o_ring,
    "flange": flange,
    "wing nut": wing_nut,
    "nail": nail,
    "circlip": circlip,
    "hex key": hex_key,
    "chain link": chain_link,
    "plate": plate,
    "dowel": dowel,
    "u-bolt": u_bolt,
    "star washer": star_washer,
    "square nut": partial(nut, sides=4),
    "shim": partial(washer, hole=0.52),
    "spoked gear": partial(gear, teeth=24, windows=5),
    "pinion": partial(gear, teeth=7),
    "spoked pinion": partial(gear, teeth=11, windows=3),
}
