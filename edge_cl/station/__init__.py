"""Camera in, events out. It needs the [station] extra; docs/station.md is the guide.

`mqtt.Publisher` and `web.Server` are imported by those who use them: each costs RAM.
"""

from .finder import Finder
from .layout import Layout
from .sources import Camera, CameraError, Frame, Source, open_source
from .station import Station
from .tracker import Tracker

__all__ = [
    "Camera",
    "CameraError",
    "Finder",
    "Frame",
    "Layout",
    "Source",
    "Station",
    "Tracker",
    "open_source",
]
