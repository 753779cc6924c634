"""Frozen networks that turn images into feature vectors."""

from .extractor import Extractor

__all__ = ["Extractor"]
