"""Keeping a model and its extractor on disk, whole through power cuts."""
