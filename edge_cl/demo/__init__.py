"""Rendered machine parts, so that edge-cl can be tried without any data."""

from .render import Light, Pose, photograph, photographs
from .shapes import PARTS

__all__ = ["PARTS", "Light", "Pose", "photograph", "photographs"]
