"""Following found things from frame to frame. Points and speeds are complex numbers: x + iy."""

from dataclasses import dataclass
from itertools import product

from .finder import Box, Found

PATIENCE_FRAMES = 3
OUTSET_FRAMES = 2
HIDING_AREA = 1.8  # A thing that grows so much, out to the edge, is under a hand or a gripper.
FULL_AREA = 0.95
REST_S, REST_SHARE = 0.3, 0.08  # at rest: for so long, within this share of its size


@dataclass(eq=False)
class Track:
    box: Box
    clock_s: float  # of `box`
    start: complex
    from_outset: bool = False  # It was there while the background was learned, and is partly in it.
    found: Found | None = None  # in this frame, and by itself
    speed: complex = 0j  # pixels a second
    sightings: int = 0
    missed: int = 0
    entered: bool = False  # it has been in full view
    in_full_view: bool = False
    _largest_area: float = 0
    _rest: tuple[complex, float] = (0j, 0.0)  # where it came to rest, and when

    @property
    def at_rest(self) -> bool:
        return self.clock_s - self._rest[1] >= REST_S

    def expected(self, clock_s: float) -> Box:
        return self.box.moved(self.speed * (clock_s - self.clock_s))

    def see(self, found: Found, clock_s: float) -> None:
        box = found.box
        if clock_s > self.clock_s:
            speed = (box.centre - self.box.centre) / (clock_s - self.clock_s)
            self.speed = speed if self.sightings < 3 else (self.speed + speed) / 2
        if not self.sightings or abs(box.centre - self._rest[0]) > REST_SHARE * box.size:
            self._rest = box.centre, clock_s
        self.box, self.clock_s, self.found = box, clock_s, found
        self.sightings, self.missed = self.sightings + 1, 0
        self._largest_area = max(self._largest_area, box.area)
        # What runs along an edge shows all that it ever will once it has moved its own length.
        travelled = abs(box.centre - self.start) > box.size
        self.from_outset &= not (travelled or self.at_rest)
        if found.at_edge:
            self.in_full_view = travelled and box.area >= FULL_AREA * self._largest_area
        else:
            self.in_full_view = not self.from_outset
        self.entered |= self.in_full_view

    def hide(self, cover: Box, clock_s: float) -> None:
        """Go on as before, but no further than what hides it."""
        box = self.expected(clock_s)
        x = max(cover.left - box.left, 0) + min(cover.right - box.right, 0)
        y = max(cover.top - box.top, 0) + min(cover.bottom - box.bottom, 0)
        self.box, self.clock_s, self.missed = box.moved(complex(x, y)), clock_s, 0


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._frames = 0

    def update(self, things: list[Found], clock_s: float) -> list[Track]:
        """Take the things of the next frame into `tracks`. Returns the tracks that have ended."""
        expected = {track: track.expected(clock_s) for track in self.tracks}
        for track in self.tracks:
            track.found, track.in_full_view, track.missed = None, False, track.missed + 1
        unmatched = [thing for thing in things if not _hides(thing, expected, clock_s)]

        def distance(pair: tuple[Track, Found]) -> float:
            return abs(expected[pair[0]].centre - pair[1].box.centre)

        for track, thing in sorted(product(self.tracks, unmatched), key=distance):
            near = distance((track, thing)) < _reach(track, thing, expected[track])
            if near and track.missed and thing in unmatched:
                track.see(thing, clock_s)
                unmatched.remove(thing)

        ended = [track for track in self.tracks if track.missed > PATIENCE_FRAMES]
        self.tracks = [track for track in self.tracks if track not in ended]
        for thing in unmatched:
            from_outset = self._frames < OUTSET_FRAMES and not thing.at_edge
            self.tracks.append(Track(thing.box, clock_s, thing.box.centre, from_outset))
            self.tracks[-1].see(thing, clock_s)
        self._frames += 1
        return ended


def _hides(thing: Found, expected: dict[Track, Box], clock_s: float) -> bool:
    """Things that touch look like one. They keep their own tracks until they part."""
    under = [t for t, box in expected.items() if t.entered and thing.box.holds(box.centre)]
    grown = thing.box.area > HIDING_AREA * max((t.box.area for t in under), default=thing.box.area)
    together = len(under) > 1 and thing.box.area > 1.2 * max(t.box.area for t in under)
    if together or (grown and thing.at_edge):
        for track in under:
            track.hide(thing.box, clock_s)
        return True
    return False


def _reach(track: Track, thing: Found, expected: Box) -> float:
    """How far from its expected place a thing may be. A new track's speed is not known yet."""
    size = max(track.box.size, thing.box.size)
    if track.sightings == 1 and track.missed == 1:
        return 3 * size
    # The centre of a thing that is half in view moves at half its speed.
    return 0.75 * size + abs(expected.centre - track.box.centre) * (track.missed == 1)
