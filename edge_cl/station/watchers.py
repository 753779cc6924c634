"""From frames to steady answers: a state for each region, or one event for each thing."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple, Protocol

from ..arrays import Array
from ..inputs.resizing import Region
from ..prediction import Prediction
from .finder import Box, Finder, Found
from .pictures import ChangeDetector, cut, difference, pixel_box, shrunk
from .sources import Frame
from .tracker import Track, Tracker

Answer = Prediction | None  # None while the model has no classes
Recognise = Callable[[Array], Answer]  # A watcher is given a new one when the model changes.
Event = dict[str, Any]

SETTLE_FRAMES, SETTLE_S = 3, 0.12  # A region's answer must hold for both.
VOTES, MAX_VOTES = 3, 5  # A thing gets the first answer with so many, or else the commonest.
REPLACED_LEVELS = 10


class Sight(NamedTuple):
    """A region or a thing, in one frame."""

    key: str | int  # a region's name, or a thing's id
    box: Region
    answer: Answer
    settled: bool
    crop: Callable[[], Array] | None  # what the network would be shown, if it is in full view


class Report(NamedTuple):
    event: Event
    answer: Answer
    crop: Array


class Watcher(Protocol):
    sights: list[Sight]  # of the last frame
    ready: bool

    def watch(self, frame: Frame, recognise: Recognise) -> Iterator[Report]: ...

    def finish(self) -> Iterator[Report]:
        """After the last frame."""


def described(answer: Answer) -> Event:
    if answer is None:
        return {"label": None, "class_id": None, "nearest": None, "confidence": 0.0}
    return {
        "label": answer.label,
        "class_id": answer.class_id,
        "nearest": answer.nearest,
        "confidence": round(answer.confidence, 4),
    }


def _verdict(answer: Answer) -> tuple[str | None, int | None]:
    return (answer.label, answer.class_id) if answer else (None, None)


def _report(head: Event, answer: Answer, box: Region, frame: Frame, crop: Array) -> Report:
    where = {"box": [round(side, 4) for side in box], "time": round(frame.time, 3)}
    return Report(head | described(answer) | where | {"frame": frame.number}, answer, crop)


@dataclass
class _Run:
    """Frames in a row."""

    since_s: float = 0.0
    frames: int = 0

    def extend(self, clock_s: float, broken: bool) -> bool:
        """Whether it is now long enough."""
        if broken or not self.frames:
            self.since_s, self.frames = clock_s, 0
        self.frames += 1
        return self.frames >= SETTLE_FRAMES and clock_s - self.since_s >= SETTLE_S


@dataclass
class _Window:
    box: Region
    changed: ChangeDetector = field(default_factory=ChangeDetector)
    recognise: Recognise | None = None  # what gave `answer`
    answer: Answer = None
    run: _Run = field(default_factory=_Run)
    state: tuple[str | None, int | None] | None = None


class RegionWatcher:
    ready = True

    def __init__(self, regions: Mapping[str, Region]) -> None:
        self._windows = {name: _Window(box) for name, box in regions.items()}
        self.sights: list[Sight] = []

    def watch(self, frame: Frame, recognise: Recognise) -> Iterator[Report]:
        self.sights = []
        for name, window in self._windows.items():
            crop, before = cut(frame.pixels, window.box), _verdict(window.answer)
            changed = window.changed(crop)
            if changed or window.recognise is not recognise:
                window.answer, window.recognise = recognise(crop), recognise
            # A lesson changes the answer to a still picture at once: there is nothing to wait for.
            verdict = _verdict(window.answer)
            settled = window.run.extend(frame.clock_s, changed and verdict != before)
            if settled and verdict != window.state:
                window.state = verdict
                head = {"event": "state", "region": name}
                yield _report(head, window.answer, window.box, frame, crop)
            self.sights.append(
                Sight(name, window.box, window.answer, verdict == window.state, crop.view)
            )

    def finish(self) -> Iterator[Report]:
        yield from ()


@dataclass
class _Thing:
    id: int
    changed: ChangeDetector = field(default_factory=ChangeDetector)
    recognise: Recognise | None = None  # what gave `votes`
    votes: list[Answer] = field(default_factory=list)
    seen: tuple[Array, Box, Frame] | None = None  # at the last vote
    answer: Answer = None
    reported: bool = False
    replaced: bool = False  # another thing may have been put in its place
    rest: tuple[complex, Array] | None = None  # where it last lay, and how it looked
    checked: Found | None = None  # the sighting that `rest` comes from

    @property
    def decided(self) -> bool:
        counts = Counter(map(_verdict, self.votes))
        return len(self.votes) >= MAX_VOTES or VOTES in counts.values()

    def winner(self) -> Answer:
        verdict, _ = Counter(map(_verdict, self.votes)).most_common(1)[0]
        return next(vote for vote in reversed(self.votes) if _verdict(vote) == verdict)


class ThingWatcher:
    """Finds things within `area` of the frame."""

    def __init__(self, area: Region, ids: Iterator[int] | None = None) -> None:
        self._area, self._ids = area, ids or count(1)
        self._finder, self._tracker = Finder(), Tracker()
        self._things: dict[Track, _Thing] = {}
        self.sights: list[Sight] = []
        self.ready = False

    def watch(self, frame: Frame, recognise: Recognise) -> Iterator[Report]:
        pixels, self.sights = cut(frame.pixels, self._area), []
        found = self._finder.find(pixels, frame.clock_s)
        self.ready = found is not None
        if found is None:
            return
        for track in self._tracker.update(found, frame.clock_s):
            yield from self._ended(track)
        for track in self._tracker.tracks:
            if track not in self._things:
                self._things[track] = _Thing(next(self._ids))
            thing, crop = self._things[track], None
            if track.found and track.in_full_view:
                crop = partial(self._finder.crop, pixels, track.found)
                if track.at_rest and thing.checked is not track.found:
                    thing.checked = track.found
                    self._check_replaced(thing, track.box, crop())
                if thing.recognise is not recognise:
                    thing.votes, thing.recognise = [], recognise
                if not thing.decided:
                    yield from self._vote(thing, crop(), track.box, frame)
            if not track.missed:
                box = self._in_frame(track.box, frame)
                self.sights.append(Sight(thing.id, box, thing.answer, thing.reported, crop))

    def finish(self) -> Iterator[Report]:
        for track in self._tracker.tracks:
            yield from self._ended(track)
        self._tracker = Tracker()

    def _vote(self, thing: _Thing, crop: Array, box: Box, frame: Frame) -> Iterator[Report]:
        assert thing.recognise
        is_new = thing.changed(crop) or not thing.votes
        thing.votes.append(thing.recognise(crop) if is_new else thing.votes[-1])
        thing.seen = crop, box, frame
        if thing.reported and not thing.replaced:  # No event depends on it: one look is enough.
            thing.votes *= VOTES
        if not thing.decided:
            return
        before, thing.answer = thing.answer, thing.winner()
        if thing.replaced and _verdict(thing.answer) != _verdict(before):
            thing.id, thing.reported = next(self._ids), False
        if not thing.reported:
            yield self._object(thing)
        thing.replaced, thing.seen = False, None

    def _check_replaced(self, thing: _Thing, box: Box, crop: Array) -> None:
        """One thing may take another's place under a hand, with no empty frame between them."""
        look = shrunk(crop, 8, 8)
        if (
            thing.reported
            and thing.rest
            and abs(thing.rest[0] - box.centre) < box.size / 2
            and difference(thing.rest[1], look) > REPLACED_LEVELS
        ):
            thing.votes, thing.replaced = [], True
        thing.rest = box.centre, look

    def _ended(self, track: Track) -> Iterator[Report]:
        """A thing too quick for a full vote still counts, unless it was one frame's flash."""
        thing = self._things.pop(track)
        if thing.votes and not thing.reported and track.sightings > 1:
            thing.answer = thing.winner()
            yield self._object(thing)

    def _object(self, thing: _Thing) -> Report:
        assert thing.seen
        thing.reported, (crop, box, frame) = True, thing.seen
        head = {"event": "object", "id": thing.id}
        return _report(head, thing.answer, self._in_frame(box, frame), frame, crop)

    def _in_frame(self, box: Box, frame: Frame) -> Region:
        left, top, _, _ = pixel_box(frame.pixels, self._area)
        height, width, _ = frame.pixels.shape
        box = box.moved(complex(left, top))
        return box.left / width, box.top / height, box.right / width, box.bottom / height
