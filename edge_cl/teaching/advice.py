"""Saying when a lesson is poor."""

import numpy as np

from ..arrays import Array
from ..methods.head import HeldOut

FEW_IMAGES = 5
DUPLICATE_DISTANCE = 0.012  # squared, between unit vectors
DUPLICATE_SHARE = 0.3  # of the squared distance from an image to its altered copy
COMPARED = 64
CONFUSED_SHARE = 0.25


def about_images(images: int, sample: Array, shifts: Array | None = None) -> list[str]:
    """`sample` holds prepared features of some of the images."""
    warnings = []
    if images < FEW_IMAGES:
        warnings.append(f"only {images} of at least {FEW_IMAGES} images; 20 varied ones are better")
    if len(sample := sample[:COMPARED]) > 1:
        altered = 0.0 if shifts is None else float(np.square(shifts).sum()) / max(len(shifts), 1)
        limit = max(DUPLICATE_DISTANCE, DUPLICATE_SHARE * altered)
        distances = 2 - 2 * sample @ sample.T
        if np.mean(distances[np.triu_indices(len(sample), 1)] < limit) > 0.5:
            warnings.append("the images are near-duplicates; vary the pose, distance and light")
    return warnings


def about_rivals(held_out: HeldOut, rival_labels: list[str]) -> list[str]:
    if not held_out.rivals.size:
        return []
    lost = held_out.rivals.min(axis=1) < held_out.own
    shares = np.bincount(held_out.rivals.argmin(axis=1)[lost]) / len(lost)
    return [
        f"looks like {rival_labels[rival]!r}: {shares[rival]:.0%} of held-out images went to it"
        for rival in np.flatnonzero(shares >= CONFUSED_SHARE)
    ]
