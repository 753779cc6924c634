"""Teach and query a model over a serial line. docs/firmware.md is the guide."""

from .camera import command_camera
from .client import Client
from .errors import LessonLost, LinkError
from .lesson import RemoteLesson
from .protocol import Format
from .server import serve
from .wire_image import CAMERA, WireImage

__all__ = [
    "CAMERA",
    "Client",
    "Format",
    "LessonLost",
    "LinkError",
    "RemoteLesson",
    "WireImage",
    "command_camera",
    "serve",
]
