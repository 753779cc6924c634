"""Camera in, events out. It needs the [station] extra; docs/station.md is the guide."""

from .sources import CameraError, Frame, Source, open_source

__all__ = ["CameraError", "Frame", "Source", "open_source"]
