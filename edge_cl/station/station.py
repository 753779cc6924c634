"""The loop: frames in, events out, and lessons on the way."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from typing import NamedTuple

from PIL import Image

from ..arrays import Array
from ..errors import BadArgument, Conflict, NoClasses
from ..inputs.images import WHOLE_FRAME
from ..inputs.resizing import Region
from ..learner import Learner
from ..lesson import IfExists, LessonResult
from ..model.state import clean_label
from .layout import Layout
from .pictures import fitted
from .sources import Frame, Source
from .teaching import LiveLesson
from .watchers import Answer, Event, Recognise, RegionWatcher, Report, Sight, ThingWatcher, Watcher

FRAME_REGION = "frame"  # the name of the only region in the mode "frame"
MAX_DOUBTS, DOUBT_SIDE = 24, 320  # 7 MB at most
DOUBTFUL_CONFIDENCE = 0.8
_IDLE_S = 0.1


class View(NamedTuple):
    frame: Frame | None
    sights: list[Sight]
    ready: bool  # False while the background is being learned


class Doubt(NamedTuple):
    """An unknown or doubtful crop. It is in RAM only."""

    id: int
    event: Event
    candidates: list[str]
    pixels: Array


class Station:
    """One thread gives it frames. Any other may look at it, teach it and change its layout."""

    def __init__(self, learner: Learner, layout: Layout | None = None) -> None:
        if not learner.extractor.takes_images:
            raise BadArgument("a station needs a model of images, and this one takes vectors")
        self.learner = learner
        self.listeners: list[Callable[[Event], object]] = []  # each is called with every event
        self.lesson: LiveLesson | None = None  # the latest
        self.connected = True
        self.frames = 0  # that it has looked at
        self._lock = threading.RLock()
        self._doubts: deque[Doubt] = deque(maxlen=MAX_DOUBTS)
        self._thing_ids, self._numbers = count(1), count(1)
        self._model: object = None
        self._recognise: Recognise = self._answer
        self.view = View(None, [], False)
        self.layout = layout or Layout()
        self._watcher = self._new_watcher()

    @property
    def regions(self) -> dict[str, Region]:
        """Those that are watched now, by name."""
        if self.layout.mode == "frame":
            return {FRAME_REGION: self.learner.region}
        return dict(self.layout.regions) if self.layout.mode == "regions" else {}

    @property
    def doubts(self) -> list[Doubt]:
        """The newest first."""
        return list(self._doubts)

    def run(self, source: Source, stop: threading.Event | None = None) -> None:
        """Until a file ends or `stop` is set. A lesson that is still open then is saved."""
        stop = stop or threading.Event()
        try:
            while not (stop.is_set() or source.ended):
                frame = source.read(_IDLE_S)
                if source.connected != self.connected:
                    self.connected, now = not self.connected, round(time.time(), 3)
                    self._emit({"event": "camera", "connected": self.connected, "time": now})
                if frame:
                    self.step(frame)
            self.finish()
        finally:
            if self.lesson and not self.lesson.ended:
                self.lesson.try_commit()

    def step(self, frame: Frame) -> list[Event]:
        """Look at the next frame. Returns its events, which the listeners get too."""
        with self._lock:
            self.frames += 1
            self._refresh()
            events = self._publish(self._watcher.watch(frame, self._recognise))
            self.view = View(frame, self._watcher.sights, self._watcher.ready)
            if self.lesson:
                self.lesson.gather(self._watcher.sights, frame.clock_s)
            return events

    def finish(self) -> list[Event]:
        """After the last frame: report the things that were still being decided."""
        with self._lock:
            return self._publish(self._watcher.finish())

    def set_layout(self, layout: Layout, save: Callable[[Layout], None] | None = None) -> None:
        """Start to look afresh. In the mode "find" that learns the background again.

        If `save` raises, nothing changes.
        """
        with self._lock:
            self._check_no_lesson()
            if save:
                save(layout)
            self.finish()
            self.layout = layout
            self._watcher = self._new_watcher()
            self._emit({"event": "layout", **layout.to_dict()})

    def begin_lesson(
        self, label: str, only: str | int | None = None, *, if_exists: IfExists = "add"
    ) -> LiveLesson:
        """Gather crops from the next frames, until the lesson is committed.

        `only` is a region's name or a thing's id. Without it, every thing in view is learned.
        """
        with self._lock:
            self._check_no_lesson()
            label, only = clean_label(label), self._checked(only)
            lesson = self.learner.lesson(label, if_exists=if_exists)
            finds = self.layout.mode == "find"
            self.lesson = LiveLesson(lesson, label, only, next(self._numbers), relight=finds)
            return self.lesson

    def teach(
        self,
        frames: Iterable[Frame],
        label: str,
        region: str | None = None,
        seconds: float | None = None,
    ) -> LessonResult:
        """Learn from all the frames, or for `seconds` from when there is something to learn."""
        lesson, start_s = self.begin_lesson(label, region), math.inf
        try:
            for frame in frames:
                self._show(frame, lesson)
                start_s = min(start_s, frame.clock_s) if lesson.images else start_s
                if seconds is not None and frame.clock_s - start_s >= seconds:
                    break
            return lesson.commit()
        finally:
            lesson.abort()

    def correct(self, doubt_id: int, label: str) -> LessonResult:
        """Teach a doubtful crop as `label`."""
        doubt = self.doubt(doubt_id)
        image = Image.fromarray(doubt.pixels)
        result = self.learner.learn_class([image], clean_label(label), region=WHOLE_FRAME)
        self.dismiss(doubt_id)
        return result

    def doubt(self, doubt_id: int) -> Doubt:
        for doubt in self.doubts:
            if doubt.id == doubt_id:
                return doubt
        raise Conflict("that picture is no longer kept")

    def dismiss(self, doubt_id: int) -> None:
        with self._lock:
            self._doubts = deque((d for d in self._doubts if d.id != doubt_id), MAX_DOUBTS)

    def _new_watcher(self) -> Watcher:
        if self.layout.mode == "find":
            return ThingWatcher(self.learner.region, self._thing_ids)
        return RegionWatcher(self.regions)

    def _check_no_lesson(self) -> None:
        if self.lesson and not self.lesson.ended:
            raise Conflict(f"the lesson for {self.lesson.label!r} has not ended yet")

    def _checked(self, only: str | int | None) -> str | int | None:
        if self.layout.mode == "find":
            if only is not None and only not in [sight.key for sight in self.view.sights]:
                raise BadArgument(f"the station finds things, and none in view is {only!r:.80}")
            return only
        names = list(self.regions)
        if only is None and len(names) == 1:
            return names[0]
        if isinstance(only, str) and clean_label(only) in names:
            return clean_label(only)
        raise BadArgument(f"name the region to learn from; the station watches {names}")

    def _show(self, frame: Frame, lesson: LiveLesson) -> None:
        """`step` without answers, which would be out of date when the lesson ends."""
        with self._lock:
            deque(self._watcher.watch(frame, _no_answer), 0)
            lesson.gather(self._watcher.sights, frame.clock_s)

    def _refresh(self) -> None:
        """Give the watcher a new `Recognise` if the model has changed."""
        try:
            model = self.learner.predictor()
        except NoClasses:
            model = None
        if model is not self._model:
            self._model, self._recognise = model, partial(self._answer)

    def _answer(self, crop: Array) -> Answer:
        try:
            return self.learner.predict(Image.fromarray(crop), region=WHOLE_FRAME)
        except NoClasses:
            return None

    def _publish(self, reports: Iterable[Report]) -> list[Event]:
        events = []
        for event, answer, crop in reports:
            self._emit(event)
            events.append(event)
            if event["label"] is None or event["confidence"] < DOUBTFUL_CONFIDENCE:
                candidates = [label for label, _ in answer.top(3)] if answer else []
                pixels = fitted(crop, DOUBT_SIDE)
                self._doubts.appendleft(Doubt(next(self._numbers), event, candidates, pixels))
        return events

    def _emit(self, event: Event) -> None:
        with self._lock:
            for listener in self.listeners:
                listener(event)


def _no_answer(crop: Array) -> Answer:
    return None
