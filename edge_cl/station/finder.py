"""Finding things against a background that is learned from the first frames."""

import logging
import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from ..arrays import Array
from .pictures import ChangeDetector, shrunk

log = logging.getLogger(__package__)

# Frames are compared as a grid of cells, and colours in levels of 255. The values were tried on
# belts that benchmarks/belt.py composes from eth80's training views.
CELLS = 160 * 120
FIRST_FRAMES = 7  # Their median leaves out what moves meanwhile.
SURE, LIKELY = 12, 6  # the least difference that starts a thing, and the least that extends one
SURE_DEVIATIONS, LIKELY_DEVIATIONS = 7, 4  # the same, for a cell that is noisy
SHAKE_CELLS = 0.6  # A camera that trembles moves the edges of the background by so much.
MIN_CELLS = 16  # 16 by 16 pixels of a 640x480 frame
MAX_THINGS = 32
GAP_CELLS = 2  # Pieces this close are one thing.
PIECE_SHARE, PIECE_REACH = 0.15, 0.1  # So is a much smaller piece, within this share of its size.
MARGIN = 0.08  # around a thing in its crop, as a share of its size
FOLLOW_S = 2.0  # how slowly the background follows the scene
DARK = 16  # added to every level, so that ratios stay calm in the dark
LIGHT_TOLERANCE = 0.08
MAX_COVER, MAX_JUMP = 0.5, 3.0  # Beyond this share, or this step in light, the scene has changed,
RELEARN_S = 3.0  # and after so long it is learned again.

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_GAP = np.ones((GAP_CELLS + 1,) * 2, np.uint8)


class Box(NamedTuple):
    """In pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> complex:
        return complex(self.left + self.right, self.top + self.bottom) / 2

    @property
    def size(self) -> float:
        return max(self.right - self.left, self.bottom - self.top)

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def holds(self, point: complex) -> bool:
        return self.left <= point.real <= self.right and self.top <= point.imag <= self.bottom

    def moved(self, by: complex) -> Self:
        x, y = by.real, by.imag
        return type(self)(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def joined(self, other: Self) -> Self:
        return type(self)(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def gap(self, other: Self) -> float:
        """Negative where they overlap."""
        across = max(self.left - other.right, other.left - self.right)
        return max(across, self.top - other.bottom, other.top - self.bottom)


class Found(NamedTuple):
    box: Box
    at_edge: bool  # so some of it may be out of view
    pieces: tuple[int, ...] = ()  # its numbers in the finder's map


class Finder:
    """The background is never updated under a thing, so one that stops stays a thing."""

    def __init__(self) -> None:
        self._first: list[Array] = []
        self._background: Background | None = None
        self._changed = ChangeDetector()
        self._shape: tuple[int, ...] = ()
        self._found: list[Found] | None = None
        self._map: Array = np.zeros((0, 0), np.int32)  # of cells: the piece that each belongs to
        self._clock_s = self._clear_s = 0.0

    def find(self, pixels: Array, clock_s: float) -> list[Found] | None:
        """The things in an RGB frame; the very same list while nothing changes.

        None while it cannot tell: in the first frames, and when most of the scene has changed.
        """
        if pixels.shape != self._shape:
            self._shape, self._first, self._background, self._found = pixels.shape, [], None, None
        if not self._changed(pixels) and self._found is not None:
            self._clear_s = clock_s
            return self._found
        height, width, _ = pixels.shape
        scale = math.sqrt(CELLS / (width * height))
        grid = max(round(width * scale), 4), max(round(height * scale), 4)
        cells = shrunk(pixels, *grid).astype(np.float32) + DARK
        elapsed_s, self._clock_s = clock_s - self._clock_s, clock_s
        if self._background is None:
            self._first.append(cells)
            if len(self._first) < FIRST_FRAMES:
                return None
            self._background, self._first = Background(self._first), []
            self._clear_s, elapsed_s = clock_s, 0
        self._found = self._compare(self._background, cells, elapsed_s)
        if self._found is not None:
            self._clear_s = clock_s
        elif clock_s - self._clear_s > RELEARN_S:
            log.warning("the whole scene has changed; learning the background again")
            self._background = None
        return self._found

    def crop(self, pixels: Array, thing: Found) -> Array:
        """A square around a thing of the last frame, with its neighbours painted out."""
        side = math.ceil(thing.box.size * (1 + 2 * MARGIN))
        corner = thing.box.centre - complex(side, side) / 2
        left, top = round(corner.real), round(corner.imag)
        centre = left + (side - 1) / 2, top + (side - 1) / 2
        crop = cv2.getRectSubPix(pixels, (side, side), centre)
        square = Box(left, top, left + side, top + side)
        others = [o for o in self._found or () if o != thing and o.box.gap(square) < 0]
        if not others or self._background is None:
            return crop
        x, y = (self._map.shape[axis] / pixels.shape[axis] for axis in (1, 0))
        to_cells = np.array([[x, 0, (left + 0.5) * x - 0.5], [0, y, (top + 0.5) * y - 0.5]])

        def enlarged(cells: Array) -> Array:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(cells, to_cells, (side, side), None, flags, cv2.BORDER_REPLICATE)

        theirs = np.isin(self._map, [piece for other in others for piece in other.pieces])
        cover = enlarged(cv2.dilate(theirs.astype(np.float32), _NEIGHBOURS))
        empty = enlarged((self._background.expected - DARK).clip(0, 255).astype(np.uint8))
        return cv2.blendLinear(empty, crop, cover, 1 - cover)

    def _compare(
        self, background: "Background", cells: Array, elapsed_s: float
    ) -> list[Found] | None:
        if not 1 / MAX_JUMP < _level(cells) / _level(background.expected) < MAX_JUMP:
            return None
        sure, likely = background.compare(cells)
        if np.count_nonzero(sure) > MAX_COVER * sure.size:
            return None
        _, self._map, stats, _ = cv2.connectedComponentsWithStats(_closed(likely))
        sure_cells = np.bincount(self._map[sure].astype(int), minlength=len(stats))
        largest = np.argsort(-sure_cells[1:], kind="stable")[: 2 * MAX_THINGS] + 1
        taken, things = np.zeros(sure.shape, np.uint8), list[tuple[Box, list[int], int]]()
        for piece in largest[sure_cells[largest] >= MIN_CELLS // 4].tolist():
            left, top, width, height, area = stats[piece].tolist()
            window = np.s_[max(top - 2, 0) : top + height + 2, max(left - 2, 0) : left + width + 2]
            mask = (self._map[window] == piece).astype(np.uint8)
            if not background.is_covered(cells, window, mask):
                background.replace(cells, window, mask)
                continue
            taken[window] |= mask
            box = Box(left, top, left + width, top + height)
            for at, (whole, pieces, whole_area) in enumerate(things):
                if area < PIECE_SHARE * whole_area and box.gap(whole) < PIECE_REACH * whole.size:
                    things[at] = whole.joined(box), [*pieces, piece], whole_area
                    break
            else:
                if sure_cells[piece] >= MIN_CELLS:
                    things.append((box, [piece], area))
                else:
                    taken[window] &= 1 - mask
        background.follow(cells, cv2.dilate(taken, _NEIGHBOURS, iterations=2), elapsed_s)
        return [self._in_pixels(box, pieces) for box, pieces, _ in things[:MAX_THINGS]]

    def _in_pixels(self, box: Box, pieces: list[int]) -> Found:
        rows, columns = self._map.shape
        x, y = self._shape[1] / columns, self._shape[0] / rows
        at_edge = min(box.left, box.top, columns - box.right, rows - box.bottom) < 1
        scaled = Box(box.left * x, box.top * y, box.right * x, box.bottom * y)
        return Found(scaled, at_edge, tuple(pieces))


class Background:
    """The empty scene as a picture of cells times a smooth field of light.

    The light is measured around things and holds under them too, however long they stay.
    """

    def __init__(self, frames: list[Array]) -> None:
        relit = np.array([f * np.median(frames[-1] / f, axis=(0, 1)) for f in frames], np.float32)
        self._picture: Array = np.median(relit, axis=0)
        spread = _largest(np.sort(np.abs(relit - self._picture), axis=0)[len(frames) // 2 + 1])
        # Where something passed meanwhile, its trace is no noise, and would leave a blind spot.
        spread = np.minimum(spread, 1.5 * np.sort(spread, axis=None)[spread.size * 4 // 5])
        self._deviation: Array = cv2.blur(cv2.medianBlur(spread, 5), (9, 9))
        rows, columns = spread.shape
        self._light: Array = np.ones((max(rows // 6, 1), max(columns // 6, 1), 3), np.float32)
        self._field: Array = np.ones_like(self._picture)
        self._free: Array = np.ones(spread.shape, np.uint8)
        self._distance: Array = np.zeros_like(spread)
        self.expected = self._picture

    def compare(self, cells: Array) -> tuple[Array, Array]:
        """The cells that surely differ from the empty scene, and those that are likely to."""
        self._measure_light(cells)
        self.expected = np.minimum(self._picture * self._field, 255 + DARK)
        distance = self._distance = _largest(cv2.absdiff(cells, self.expected))
        distance = distance * (distance > SHAKE_CELLS * _edges(self.expected))
        sure = distance > np.maximum(SURE_DEVIATIONS * self._deviation, SURE)
        return sure, distance > np.maximum(LIKELY_DEVIATIONS * self._deviation, LIKELY)

    def is_covered(self, cells: Array, window: tuple[slice, slice], mask: Array) -> bool:
        """Whether a patch that differs is a thing.

        A thing has edges. A patch of light has none, and the place that a thing has left has its
        outline in the background and not in the frame.
        """
        if _edges(self._distance[window])[mask > 0].max() < SURE:
            return False
        outline = _edges(mask) > 0
        now, before = (_edges(p[window])[outline].sum() for p in (cells, self.expected))
        return bool(now > 0.6 * before)

    def replace(self, cells: Array, window: tuple[slice, slice], mask: Array) -> None:
        where = cv2.dilate(mask, _NEIGHBOURS)[..., None] > 0
        np.copyto(self._picture[window], cells[window] / self._field[window], where=where)

    def follow(self, cells: Array, taken: Array, elapsed_s: float) -> None:
        rate, self._free = min(elapsed_s / FOLLOW_S, 0.25), 1 - taken
        cv2.accumulateWeighted(cells / self._field, self._picture, rate, self._free)
        # Something faint that passes must not blind the cells on its way.
        calm = np.minimum(self._distance, 2 * self._deviation + 1)
        cv2.accumulateWeighted(calm, self._deviation, rate / 2, self._free)

    def _measure_light(self, cells: Array) -> None:
        """All of the light may jump, as with a camera's exposure. Its pattern only drifts."""
        size = self._light.shape[1::-1]
        ratio = shrunk(cells, *size) / shrunk(self._picture, *size)
        free = shrunk(self._free, *size) > 0
        steps = ratio / self._light
        jump = np.median(steps[free] if free.any() else steps.reshape(-1, 3), axis=0)
        fits = free & (_largest(np.abs(steps / jump - 1)) < LIGHT_TOLERANCE)
        weight = np.dstack([fits.astype(np.float32)] * 3)
        near, near_weight = (cv2.GaussianBlur(a, (0, 0), 2) for a in (ratio * weight, weight))
        self._light = (near + 1e-3 * jump * self._light) / (near_weight + 1e-3)
        self._field = cv2.resize(self._light, cells.shape[1::-1])


def _level(cells: Array) -> float:
    return max(float(cells[::4, ::4].mean()) - DARK, DARK / 4)


def _largest(colours: Array) -> Array:
    """Of the three channels. `max(axis=2)` takes ten times as long."""
    largest: Array = np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])
    return largest


def _edges(picture: Array) -> Array:
    steps = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    return _largest(steps) if steps.ndim == 3 else steps


def _closed(mask: Array) -> Array:
    """Without lone cells, which are noise, and without narrow gaps."""
    cells = mask.astype(np.uint8)
    cells &= cv2.boxFilter(cells, -1, (3, 3), normalize=False) > 2
    return cv2.morphologyEx(cells, cv2.MORPH_CLOSE, _GAP)
