"""Comparing an export with its source."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import onnx

from ..arrays import Array
from ..demo import PARTS, Light, Pose, photograph
from ..errors import BadExtractor
from ..extractors import Extractor
from ..extractors.seal import sealed
from .sources.features import integer_coding, pooled_axes
from .sources.source import Source
from .sources.survey import Runner, Survey

TOLERANCE = 0.03  # A source that computes in 8 bits magnifies the last bit of its input.


def sample_images() -> list[Array]:
    """Rendered parts, tinted so that a wrong channel order shows."""
    rng = np.random.default_rng(0)
    parts = (photograph(part, Pose.random(rng), Light.random(rng), rng) for part in PARTS)
    return [
        (np.asarray(part) * rng.uniform(0.4, 1, 3)).astype(np.uint8) for part in islice(parts, 6)
    ]


@contextmanager
def loaded(model: onnx.ModelProto, threads: int | None = None) -> Iterator[Extractor]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "extractor.onnx")
        path.write_bytes(sealed(model.SerializeToString()))
        yield Extractor.load(path, threads=threads)


def source_features(
    source: Source, survey: Survey, layer: str, pixels: Sequence[Array]
) -> tuple[Array, float]:
    """With NumPy's preprocessing and pooling. Also how far the graph is from its original."""
    outputs = [value.name for value in survey.model.graph.output] if source.original else []
    coding = integer_coding(survey.model, layer)
    run, features, error = Runner(survey.model, [layer, *coding, *outputs]), [], 0.0
    for image in pixels:
        x = source.preprocessing.applied(image, survey.layout.channels)[None]
        if survey.input.type.tensor_type.elem_type == onnx.TensorProto.UINT8:
            x = np.rint(x)
        laid_out = x.transpose(0, 2, 3, 1) if survey.layout.channels_last else x
        tensor, *converted = run(laid_out.repeat(survey.batch, axis=0))
        if coding:
            scale, zero, *converted = converted
            tensor = (tensor.astype(np.float32) - zero) * scale
        features.append(tensor.mean(pooled_axes(survey, layer), np.float32)[0].ravel())
        for ours, theirs in zip(
            converted, source.original(x) if source.original else [], strict=True
        ):
            error = max(error, largest_error(ours.reshape(1, -1), theirs.reshape(1, -1)))
    return np.stack(features), error


def largest_error(found: Array, expected: Array) -> float:  # [n, d]
    """As a share of a vector's length."""
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    lengths = np.maximum(np.linalg.norm(expected, axis=1), 1e-30)
    error = float((np.linalg.norm(found - expected, axis=1) / lengths).max())
    return error if np.isfinite(error) else np.inf


def within_tolerance(error: float) -> float:
    if error > TOLERANCE:
        raise BadExtractor(f"the export is {error:.0%} off its source, so it was not written")
    return error
