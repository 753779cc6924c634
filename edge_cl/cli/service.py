"""What `serve` and `station` share: a camera, a model, a log, and running until told to stop."""

import argparse
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..errors import ModelNotFound, Unsupported, requires_extra
from ..learner import Learner
from .common import add_record_options, image_size
from .learn import add_settings, open_or_create

if TYPE_CHECKING:
    from ..station import Source


def add_served_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--create", action="store_true", help="start empty if MODEL is missing")
    parser.add_argument("--read-only", action="store_true", help="refuse every change")
    add_settings(parser)
    add_record_options(parser)


def add_source(parser: "argparse._ActionsContainer", *, required: bool = False) -> None:
    parser.add_argument(
        "--source",
        metavar="S",
        required=required,
        help="a USB camera's number or device, picamera, an rtsp:// or http:// address, or a video",
    )


def add_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size", metavar="WxH", type=image_size, help="of a USB or Pi camera (default 640x480)"
    )


def open_camera(args: argparse.Namespace) -> "Source":
    with requires_extra("station", Unsupported):
        import cv2

        from ..station import open_source
    cv2.setNumThreads(1)  # Its jobs here are too small to share.
    return open_source(args.source, args.size)


def open_served(args: argparse.Namespace) -> Learner:
    if not args.create and not args.model.exists():
        raise ModelNotFound(f"there is no model at {str(args.model)!r}; --create starts one")
    learner = open_or_create(args, [])
    assert isinstance(learner, Learner)
    return learner


def start_logging() -> None:
    logging.basicConfig(format="edge-cl: %(message)s")
    logging.getLogger("edge_cl").setLevel(logging.INFO)


@contextmanager
def stop_on_sigterm() -> Iterator[threading.Event]:
    """Lets a lesson that is being saved finish, and its client hear of it."""
    stop = threading.Event()
    before = signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        yield stop
    finally:
        signal.signal(signal.SIGTERM, before)
