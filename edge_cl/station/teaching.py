"""A lesson from the very crops that the station answers about."""

import logging
import random
import threading
from dataclasses import asdict
from typing import Any

from PIL import Image

from ..errors import BadImage, Closed, EdgeCLError
from ..inputs.images import WHOLE_FRAME
from ..lesson import Lesson, LessonResult
from .pictures import ChangeDetector, relit
from .watchers import Sight

log = logging.getLogger(__package__)

STILL_INTERVAL_S = 0.2  # A picture that does not change says little more in its next frame.

_NOTHING_SEEN = (
    "nothing was in full view during the lesson. To be found, a thing must arrive after the "
    "first frames, which show the empty background, and lie clear of the picture's edges"
)
_SEVERAL_SEEN = "several things were in view at once, and all of them were taught as this class"


class LiveLesson:
    """Made by `Station.begin_lesson`. `only` is the region or thing to learn; None for all.

    A lesson lasts seconds and a station runs all day, so with `relight` each crop gets a slightly
    different light. That is not for regions, where the light may be what is watched.
    """

    def __init__(
        self, lesson: Lesson, label: str, only: str | int | None, number: int, *, relight: bool
    ) -> None:
        self.label, self.only, self.number = label, only, number
        self.images = 0
        self.gathering = True
        self.result: LessonResult | None = None
        self.error: EdgeCLError | None = None
        self._lesson = lesson
        self._chance = random.Random(0) if relight else None
        self._taken: dict[str | int, tuple[ChangeDetector, float]] = {}
        self._several = False
        self._warnings: tuple[int, list[str]] = 0, []  # for so many images
        self._gather_lock, self._commit_lock = threading.Lock(), threading.Lock()
        self._timer: threading.Timer | None = None

    @property
    def ended(self) -> bool:
        return self.result is not None or self.error is not None

    def wants(self, sight: Sight) -> bool:
        return self.gathering and sight.crop is not None and self.only in (None, sight.key)

    def gather(self, sights: list[Sight], clock_s: float) -> None:
        with self._gather_lock:
            before, self._taken = self._taken, {}
            for sight in filter(self.wants, sights):
                assert sight.crop
                crop = sight.crop()
                changed, taken_s = before.get(sight.key) or (ChangeDetector(), clock_s)
                if changed(crop) or clock_s - taken_s >= STILL_INTERVAL_S:
                    shown = relit(crop, self._chance) if self._chance else crop
                    self._lesson.add(Image.fromarray(shown), region=WHOLE_FRAME)
                    self.images, taken_s = self.images + 1, clock_s
                self._taken[sight.key] = changed, taken_s
            self._several |= len(self._taken) > 1

    def commit_in(self, seconds: float) -> None:
        """In place of an earlier such deadline.

        A teacher who falls silent then neither loses the lesson nor adds what comes by later.
        """
        with self._gather_lock:
            if self._timer:
                self._timer.cancel()
            if self.gathering:
                self._timer = threading.Timer(seconds, self.try_commit)
                self._timer.daemon = True
                self._timer.start()

    def commit(self) -> LessonResult:
        """Learn and save. Call it again for the same result, or to retry after an error."""
        self.stop_gathering()
        with self._commit_lock:
            try:
                if self.result is None:
                    if not self.images:
                        raise BadImage(_NOTHING_SEEN)
                    result = self._lesson.commit()
                    result.warnings.extend([_SEVERAL_SEEN] * self._several)
                    self.result, self.error = result, None
            except EdgeCLError as error:
                self.error = error
                raise
            return self.result

    def try_commit(self) -> None:
        """`commit`, for a caller who cannot deal with its error."""
        try:
            self.commit()
        except EdgeCLError as error:
            log.error("%r was not learned: %s", self.label, error)

    def abort(self) -> None:
        self.stop_gathering()
        with self._commit_lock:
            self._lesson.abort()
            if self.result is None:
                self.error = Closed("the lesson was cancelled")

    def to_dict(self) -> dict[str, Any]:
        with self._gather_lock:
            if self.gathering and self.images != self._warnings[0]:
                self._warnings = (
                    self.images,
                    self._lesson.warnings + [_SEVERAL_SEEN] * self._several,
                )
        result, error = self.result, self.error
        state = "gathering" if self.gathering else "saving"
        return {
            "lesson": self.number,
            "state": "learned" if result else "failed" if error else state,
            "label": self.label,
            "images": self.images,
            "warnings": self._warnings[1],
            "error": error and str(error),
        } | (asdict(result) if result else {})

    def stop_gathering(self) -> None:
        with self._gather_lock:
            self.gathering = False
            if self._timer:
                self._timer.cancel()
