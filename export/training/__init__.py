"""Training extractors on a host. Needs the `[torch]` extra."""

from .jobs import Trained, adapt_extractor, train_extractor
from .loop import Step

__all__ = ["Step", "Trained", "adapt_extractor", "train_extractor"]
