"""The HTTP API. docs/station-api.md lists its calls."""

import base64
import json
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from io import BytesIO
from itertools import count
from typing import Any, TypeVar

from flask import Response, request
from PIL import Image
from werkzeug.exceptions import NotFound, ServiceUnavailable

from ..errors import BadArgument, BadImage, Conflict
from ..inputs.folders import FORMATS
from ..inputs.images import JPEG_FORMATS
from ..inputs.resizing import Region
from ..model.file_format import encode
from ..model.state import clean_label
from .layout import Layout, once
from .pictures import fitted, jpeg
from .sources import Frame
from .station import Station
from .teaching import LiveLesson
from .watchers import Event, described

Json = dict[str, Any]
T = TypeVar("T")

VIEW_SIDE = 960
MAX_EVENTS, RECENT_EVENTS = 100, 5
MAX_JSON_BYTES = 2**16
MAX_PIXELS = 2**24  # A small file can unpack to more pixels than a board has RAM for.
MAX_JPEG_PIXELS = 4 * MAX_PIXELS  # They are decoded at a fraction of their size.
LESSON_S, MAX_LESSON_S = 5, 300


class Api:
    def __init__(
        self, station: Station, read_only: bool, save_layout: Callable[[Layout], None] | None
    ) -> None:
        self.read_only = read_only
        self._station, self._learner, self._save_layout = station, station.learner, save_layout
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self._event_numbers = count(1)
        self._picture: tuple[Frame | None, bytes] = None, b""
        self._picture_lock = threading.Lock()
        # Decoding and learning take the most RAM, so they go one at a time.
        self._worker = ThreadPoolExecutor(1, "edge-cl-api")
        station.listeners.append(self._remember)
        self.routes: list[tuple[str, str, Callable[..., Json | Response]]] = [
            ("GET", "status", self.status),
            ("GET", "view", self.view),
            ("GET", "frame.jpg", self.frame),
            ("GET", "events", self.events),
            ("GET", "model", self.model),
            ("POST", "predict", self.predict),
            ("POST", "learn", self.learn),
            ("POST", "lessons", self.begin_lesson),
            ("POST", "lessons/<int:number>/extend", self.extend_lesson),
            ("POST", "lessons/<int:number>/commit", self.commit_lesson),
            ("DELETE", "lessons/<int:number>", self.abort_lesson),
            ("GET", "doubts/<int:number>.jpg", self.doubt),
            ("POST", "doubts/<int:number>", self.correct),
            ("DELETE", "doubts/<int:number>", self.dismiss),
            ("POST", "rename", self.rename),
            ("POST", "forget", self.forget),
            ("POST", "undo", self.undo),
            ("PUT", "layout", self.layout),
            ("POST", "background", self.background),
        ]

    def close(self) -> None:
        self._station.listeners.remove(self._remember)
        self._worker.shutdown()

    def status(self) -> Json:
        station, report = self._station, self._learner.memory_report()
        memory = ("file_bytes", "budget_bytes", "classes_left", "max_classes")
        return {
            "read_only": self.read_only,
            "connected": station.connected,
            "frames": station.frames,
            "layout": station.layout.to_dict(),
            "classes": [asdict(entry) for entry in report.classes],
            "memory": {name: getattr(report, name) for name in memory},
            "lesson": station.lesson and station.lesson.to_dict(),
            "events": list(self._events)[-RECENT_EVENTS:],
            "doubts": [
                doubt.event | {"doubt": doubt.id, "candidates": doubt.candidates}
                for doubt in station.doubts
            ],
        }

    def view(self) -> Json:
        """The picture comes with its boxes, so that they cannot be of different frames."""
        view, lesson = self._station.view, self._station.lesson
        wanted = view.frame is not None and request.args.get("picture") == "1"
        return {
            "connected": self._station.connected,
            "ready": view.ready,
            "frame": view.frame and view.frame.number,
            "sights": [
                {"key": sight.key, "box": sight.box, **described(sight.answer)}
                | {"settled": sight.settled, "teaching": bool(lesson and lesson.wants(sight))}
                for sight in view.sights
            ],
        } | ({"picture": base64.b64encode(self._jpeg(view.frame)).decode()} if wanted else {})

    def frame(self) -> Response:
        frame = self._station.view.frame if self._station.connected else None
        return Response(self._jpeg(frame), mimetype="image/jpeg")

    def events(self) -> Json:
        after = request.args.get("after", "0")
        if not (after.isascii() and after.isdecimal() and len(after) < 20):
            raise BadArgument(f"after is the number of an event, not {after!r:.80}")
        return {"events": [event for event in list(self._events) if event["number"] > int(after)]}

    def model(self) -> Response:
        headers = {"Content-Disposition": "attachment; filename=model.ecl"}
        return Response(encode(self._learner.snapshot()), 200, headers, "application/octet-stream")

    def predict(self) -> Json:
        images, region = _images(), self._region()
        if len(images) > 1:
            raise BadArgument("post one image at a time")
        return self._work(lambda: self._learner.predict(images[0], region=region)).to_dict()

    def learn(self) -> Json:
        images, region = _images(), self._region()
        label = _label(request.args.to_dict() | (request.form.to_dict() if request.files else {}))

        def learn() -> Json:
            with self._learner.lesson(label) as lesson:
                for image in images:  # `extend` would decode several at once.
                    lesson.add(image, region=region)
                return asdict(lesson.commit())

        return self._work(learn)

    def begin_lesson(self) -> Json:
        body = _body("label", "only", "seconds")
        seconds = _seconds(body)
        lesson = self._station.begin_lesson(_label(body), body.get("only"))
        lesson.commit_in(seconds)
        return lesson.to_dict()

    def extend_lesson(self, number: int) -> Json:
        lesson = self._lesson(number)
        lesson.commit_in(_seconds(_body("seconds")))
        return lesson.to_dict()

    def commit_lesson(self, number: int) -> Json:
        lesson = self._lesson(number)
        lesson.stop_gathering()
        self._work(lesson.commit)
        return lesson.to_dict()

    def abort_lesson(self, number: int) -> Json:
        lesson = self._lesson(number)
        lesson.abort()
        return lesson.to_dict()

    def doubt(self, number: int) -> Response:
        return Response(jpeg(self._station.doubt(number).pixels), mimetype="image/jpeg")

    def correct(self, number: int) -> Json:
        label = _label(_body("label"))
        return asdict(self._work(lambda: self._station.correct(number, label)))

    def dismiss(self, number: int) -> Json:
        self._station.dismiss(number)
        return {}

    def rename(self) -> Json:
        body = _body("label", "to")
        return self._changed(lambda: self._learner.rename(_label(body), _label(body, "to")))

    def forget(self) -> Json:
        label = _label(_body("label"))
        return self._changed(lambda: self._learner.forget(label))

    def undo(self) -> Json:
        return {"undone": self._work(self._learner.undo), "labels": self._learner.labels}

    def layout(self) -> Json:
        body = _body("mode", "regions")
        if not body:
            raise BadArgument('give "mode", "regions" or both')
        kept = {"regions": self._station.layout.regions}
        self._station.set_layout(Layout.from_dict(kept | body), self._save_layout)
        return self._station.layout.to_dict()

    def background(self) -> Json:
        if self._station.layout.mode != "find":
            raise Conflict('only the mode "find" has a background')
        self._station.set_layout(self._station.layout)
        return {}

    def _remember(self, event: Event) -> None:
        self._events.append(event | {"number": next(self._event_numbers)})

    def _work(self, job: Callable[[], T]) -> T:
        try:
            future = self._worker.submit(job)
        except RuntimeError as error:
            raise ServiceUnavailable("the station is stopping") from error
        return future.result()

    def _changed(self, change: Callable[[], object]) -> Json:
        self._work(change)
        return {"labels": self._learner.labels}

    def _jpeg(self, frame: Frame | None) -> bytes:
        """Encoded once for all who watch, and not at all when nobody does."""
        if frame is None:
            raise ServiceUnavailable("the camera gives no picture")
        with self._picture_lock:
            if self._picture[0] is not frame:
                self._picture = frame, jpeg(fitted(frame.pixels, VIEW_SIDE))
            return self._picture[1]

    def _lesson(self, number: int) -> LiveLesson:
        lesson = self._station.lesson
        if lesson is None or lesson.number != number:
            raise NotFound("that is not the latest lesson")
        return lesson

    def _region(self) -> Region | None:
        regions = self._station.regions
        if (name := request.args.get("region")) is None:
            return None
        if clean_label(name) not in regions:
            raise BadArgument(f"there is no region {name!r}; the station watches {list(regions)}")
        return regions[clean_label(name)]


def _body(*keys: str) -> Json:
    """JSON whatever its stated type, since `curl -d` calls everything a form."""
    if len(data := request.get_data()) > MAX_JSON_BYTES:
        raise BadArgument(f"a request's JSON has at most {MAX_JSON_BYTES:,} bytes")
    try:
        body = json.loads(data or "{}", object_pairs_hook=once)
    except (ValueError, RecursionError) as error:
        raise BadArgument(f"cannot read the request as JSON: {error}") from error
    if not isinstance(body, dict) or not body.keys() <= set(keys):
        raise BadArgument(f"send a JSON object with only these keys: {', '.join(keys)}")
    return body


def _label(values: Json, key: str = "label") -> str:
    if key not in values:
        raise BadArgument(f"{key!r} is missing")
    return clean_label(values[key])


def _seconds(body: Json) -> float:
    seconds = body.get("seconds", LESSON_S)
    if type(seconds) not in (int, float) or not 0 < seconds <= MAX_LESSON_S:
        raise BadArgument(f"seconds is above 0 and at most {MAX_LESSON_S}, not {seconds!r:.80}")
    return float(seconds)


def _images() -> list[bytes]:
    """The body itself, or the files of a form."""
    if request.mimetype == "multipart/form-data":
        images = [file.read() for _, file in request.files.items(multi=True)]
    else:
        images = [request.get_data()]
    if not any(images):
        raise BadImage("post an image: curl --data-binary @photo.jpg, or -F image=@photo.jpg")
    for image in images:
        pixels, limit = 0, MAX_PIXELS
        # What cannot be opened is left to the learner, which says why.
        with suppress(Exception), Image.open(BytesIO(image), formats=FORMATS) as opened:
            pixels = opened.width * opened.height
            limit = MAX_JPEG_PIXELS if opened.format in JPEG_FORMATS else MAX_PIXELS
        if pixels > limit:
            raise BadImage(f"the image has {pixels:,} pixels; a station takes {limit:,}")
    return images
