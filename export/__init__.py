"""Host-side tools that make extractors. Needs the `[export]` extra, and `[torch]` for PyTorch."""

from typing import TYPE_CHECKING, Any

from .presets import default_extractor

if TYPE_CHECKING:
    from .exporting import Export, export_extractor

__all__ = ["Export", "default_extractor", "export_extractor"]


def __getattr__(name: str) -> Any:
    # Imported late: a preset that is already in the cache loads without the onnx package.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import exporting

    return getattr(exporting, name)
