"""Cameras and video files as RGB frames. A camera always gives its newest one."""

import logging
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count, dropwhile
from pathlib import Path
from typing import Self

import cv2
from PIL import Image

from ..arrays import Array
from ..errors import BadArgument, EdgeCLError

log = logging.getLogger(__package__)

Size = tuple[int, int]
Pictures = Generator[Array, None, None]  # uint8 RGB [height, width, 3], each a new array

DEFAULT_SIZE = 640, 480
TIMEOUT_S = 5.0  # a camera that is silent for so long is lost
RETRY_S = 1.0
WARM_UP_S = 0.5  # a sensor's exposure and white balance are far off at first
STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
_ASSUMED_FPS = 30.0
_DECODER_THREADS = 2  # each holds back one more frame of a stream


class CameraError(EdgeCLError):
    """A camera or a video file gives no picture."""


@dataclass(frozen=True)
class Frame:
    pixels: Array  # uint8 RGB [height, width, 3]
    number: int  # counts the frames that were passed over too
    clock_s: float  # never jumps, so it measures how long things take
    time: float  # Unix time for a camera; seconds from the start for a file

    @property
    def image(self) -> Image.Image:
        """What to give a `Learner`: unlike an array, it is right under any `color_order`."""
        return Image.fromarray(self.pixels)


class Source(ABC):
    """Iterate over it for its frames. Use `open_source`."""

    live: bool
    ended = False

    @abstractmethod
    def read(self, timeout_s: float = TIMEOUT_S) -> Frame | None:
        """A frame that was not read before. None if none came in time, or there are no more."""

    @abstractmethod
    def capture(self) -> Image.Image:
        """What the camera sees now, or the next frame of a file."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def connected(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Frame]:
        while not self.ended:
            if frame := self.read():
                yield frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_source(source: str | int | os.PathLike[str], size: Size | None = None) -> Source:
    """A USB camera's number or device, "picamera[:N]", an RTSP or HTTP address, or a video file.

    `size` is the (width, height) to ask of a USB or Raspberry Pi camera.
    """
    # They would print an address with its password, and a line for every attempt to reconnect.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    text = str(source) if isinstance(source, int) else os.fspath(source)
    if match := re.fullmatch(r"picamera2?(?::([0-9]{1,2}))?", text.strip(), re.IGNORECASE):
        return Camera(partial(_picamera, int(match[1] or 0), size or DEFAULT_SIZE), text)
    if re.fullmatch(r"[0-9]{1,3}", text.strip()):
        return Camera(partial(_usb, int(text), size or DEFAULT_SIZE), text)
    if text.startswith("/dev/") and not Path(text).is_file():
        return Camera(partial(_usb, text, size or DEFAULT_SIZE), text)
    if size is not None:
        raise BadArgument("only a USB or Raspberry Pi camera can be asked for a size")
    scheme, is_address, rest = text.strip().partition("://")
    if not is_address:
        return VideoFile(Path(text))
    if (scheme := scheme.lower()) not in STREAM_SCHEMES:
        raise BadArgument(f"a camera's address starts with {', '.join(STREAM_SCHEMES)}")
    host = re.split(r"[/?]", rest.rpartition("@")[2])[0]  # The rest may hold a password.
    return Camera(partial(_stream, f"{scheme}://{rest}"), f"{scheme}://{host}")


class VideoFile(Source):
    """Every frame, as fast as they are asked for."""

    live = False

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise CameraError(
                f"cannot open {str(path)!r}: there is no such file. A source is a video file, "
                "a USB camera's number, picamera, or an rtsp:// or http:// address"
            )
        self._path, self._count = path, 0
        self._video = _ffmpeg(str(path.absolute()))
        if not self._video.grab():
            raise CameraError(f"cannot open {str(path)!r}: it is damaged, or is not a video")
        fps = self._video.get(cv2.CAP_PROP_FPS)
        self._fps = fps if 0 < fps < 1000 else _ASSUMED_FPS

    def read(self, timeout_s: float = TIMEOUT_S) -> Frame | None:
        if self.ended:
            return None
        position_s = self._count / self._fps
        frame = Frame(_rgb(self._video.retrieve()[1]), self._count, position_s, position_s)
        self._count += 1
        if not self._video.grab():
            stated = self._video.get(cv2.CAP_PROP_FRAME_COUNT)  # in some formats an estimate
            if self._count < 0.9 * stated:
                log.warning("%r ends after %d of %d frames", str(self._path), self._count, stated)
            self.close()
        return frame

    def capture(self) -> Image.Image:
        if (frame := self.read()) is None:
            raise CameraError(f"{str(self._path)!r} has no more frames")
        return frame.image

    def close(self) -> None:
        self.ended = True
        self._video.release()


class Camera(Source):
    """A thread takes every picture as it comes, so that none grows old in a driver's queue.

    `connect` yields pictures until the camera fails, and is then called again.
    """

    live = True

    def __init__(self, connect: Callable[[], Pictures], name: str = "camera") -> None:
        self._connect, self._name = connect, name
        self._changed = threading.Condition()
        self._unread: Frame | None = None
        self._count = 0
        self._fault: str | None = None
        self._thread = threading.Thread(target=self._run, name="edge-cl-camera", daemon=True)
        self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._count or self._fault, 4 * TIMEOUT_S)
        if not self._count:
            self.close()
            raise CameraError(f"cannot open the camera {name!r}: {self._fault or 'it is silent'}")

    @property
    def connected(self) -> bool:
        return self._fault is None

    def read(self, timeout_s: float = TIMEOUT_S) -> Frame | None:
        with self._changed:
            self._changed.wait_for(lambda: self._unread or self.ended, timeout_s)
            frame, self._unread = self._unread, None
        return frame

    def capture(self) -> Image.Image:
        with self._changed:
            self._unread = None
            self._changed.wait_for(lambda: self._unread or self._fault or self.ended, TIMEOUT_S)
            if frame := self.read(0):
                return frame.image
        raise CameraError(f"the camera {self._name!r} is lost: {self._fault or 'it is silent'}")

    def close(self) -> None:
        with self._changed:
            self.ended = True
            self._changed.notify_all()
        self._thread.join(2 * TIMEOUT_S)

    def _run(self) -> None:
        while not self.ended:
            try:
                with closing(self._connect()) as pictures:
                    for pixels in pictures:
                        if self.ended:
                            return
                        self._offer(pixels)
                self._lose("it sends no pictures")
            except Exception as error:  # Camera libraries raise many types.
                self._lose(str(error) or type(error).__name__)

    def _offer(self, pixels: Array) -> None:
        if self._fault:
            log.warning("the camera %r is back", self._name)
        with self._changed:
            self._unread = Frame(pixels, self._count, time.monotonic(), time.time())
            self._count += 1
            self._fault = None
            self._changed.notify_all()

    def _lose(self, fault: str) -> None:
        if self._count and not self._fault:
            log.warning("the camera %r is lost: %s; reconnecting", self._name, fault)
        with self._changed:
            self._fault, self._unread = fault, None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.ended, RETRY_S)


def _usb(device: int | str, size: Size) -> Pictures:
    video = cv2.VideoCapture(device, cv2.CAP_ANY if isinstance(device, int) else cv2.CAP_V4L2)
    if size[0] * size[1] > DEFAULT_SIZE[0] * DEFAULT_SIZE[1]:  # too much for USB 2 uncompressed
        video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    video.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
    video.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    advice = "it is missing or in use, or this user is not in the group 'video'"
    yield from _warmed_up(_decoded(video, advice))


def _stream(address: str) -> Pictures:
    yield from _decoded(_ffmpeg(address), "no video comes from it; check the address and password")


def _picamera(number: int, size: Size) -> Pictures:
    try:
        from picamera2 import Picamera2
    except ImportError as error:
        raise CameraError(
            f"{error}. Install python3-picamera2 with apt, and make the virtual environment "
            "with --system-site-packages"
        ) from error
    with closing(Picamera2(number)) as camera:
        # libcamera names a pixel's bytes from last to first: "BGR888" arrays are RGB.
        camera.configure(camera.create_video_configuration({"format": "BGR888", "size": size}))
        camera.start()
        try:
            yield from _warmed_up(camera.capture_array(wait=TIMEOUT_S) for _ in count())
        finally:
            camera.cancel_all_and_flush()  # or closing waits forever behind a loose cable


def _ffmpeg(address: str) -> cv2.VideoCapture:
    timeout_ms = round(1000 * TIMEOUT_S)
    settings = {
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: timeout_ms,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC: timeout_ms,
        cv2.CAP_PROP_N_THREADS: _DECODER_THREADS,
    }
    return cv2.VideoCapture(address, cv2.CAP_FFMPEG, [n for pair in settings.items() for n in pair])


def _decoded(video: cv2.VideoCapture, if_closed: str) -> Pictures:
    try:
        if not video.isOpened():
            raise CameraError(if_closed)
        while (bgr := video.read()[1]) is not None:
            yield _rgb(bgr)
    finally:
        video.release()


def _warmed_up(pictures: Pictures) -> Pictures:
    ready_s = time.monotonic() + WARM_UP_S
    with closing(pictures):
        yield from dropwhile(lambda _: time.monotonic() < ready_s, pictures)


def _rgb(bgr: Array) -> Array:
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr)
