"""Host-side tools that make extractors. Needs the `[export]` extra."""

from .presets import default_extractor

__all__ = ["default_extractor"]
