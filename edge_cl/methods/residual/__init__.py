"""The default method: a shared affine layer, then a small affine layer for each class."""

from .head import ResidualHead

__all__ = ["ResidualHead"]
