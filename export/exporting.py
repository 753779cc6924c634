"""From any source to an extractor's file: cut, wrap, check, narrow, write."""

import os
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ..arrays import Array
from ..errors import BadArgument, BadExtractor, BadImage, requires_extra
from ..extractors import Extractor
from ..extractors.seal import sealed
from ..flows.features import wants_root
from ..inputs.images import ColorOrder, Framing, Images, each_image, to_pixels
from ..inputs.resizing import Size
from ..storage.durable import write_new
from .checking import largest_error, loaded, sample_images, source_features, within_tolerance
from .narrowing import Method, narrow
from .preprocessing import Preprocessing
from .presets import PRESETS, default_extractor
from .sources.features import candidates, find_features
from .sources.from_onnx import from_onnx
from .sources.maps import find_maps
from .sources.source import Settings, Source
from .sources.surgery import add_views_of, as_extractor, upgraded
from .sources.survey import Survey, survey
from .views import views_of

CHECKED_IMAGES, MOST_IMAGES = 8, 5000


@dataclass(frozen=True)
class Export:
    """What was written."""

    path: Path
    file_bytes: int
    dim: int
    identity: str
    multiply_adds: int  # for one image
    latency_ms: float  # on one core of this machine, without decoding
    error: float | None = None  # the largest from the source's features, as a share of their length
    layer: str | None = None
    preprocessing: Preprocessing | None = None
    variance_kept: float | None = None  # by narrowing
    views: dict[str, int] = field(default_factory=dict)  # the width of each

    @property
    def is_preset(self) -> bool:
        return any(self.identity == preset.identity for preset in PRESETS.values())


def export_extractor(
    source: Any,
    output: str | os.PathLike[str],
    *,
    size: int | Size | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resample: str | None = None,
    color_order: ColorOrder | None = None,
    layer: str | None = None,
    views: bool = False,
    images: Images | None = None,
    width: int | None = None,
    narrow_by: Method = "project",
) -> Export:
    """Write an extractor made from a preset, a timm name, a `torch.nn.Module` or an ONNX file.

    `size`, `mean` and `std` must be given unless the source knows them: see `Preprocessing`.
    `layer` names the tensor to take, and `views` adds layout, texture and colour to it. The export
    is checked on `images`, or on rendered ones, and `width` narrows it to that many features,
    fitted to `images`.
    """
    given = {
        "size": size,
        "mean": mean,
        "std": std,
        "resample": resample,
        "color_order": color_order,
    }
    stated = {name: value for name, value in given.items() if value is not None}
    if width is not None and images is None:
        raise BadArgument("narrowing is fitted to images like yours: name some (--images)")
    if (preset := _preset(source)) and not stated and layer is None and width is None:
        data = preset.read_bytes()
        if not views or views_of(onnx.load_from_string(data)):
            return written(data, Path(output))
    if views:  # Layout and texture see the patterns that the other ways of resizing invent.
        stated.setdefault("resample", "area")

    source = open_source(source, stated)
    resizer = source.preprocessing.resizer
    chosen = sample_images() if images is None else _spread(images)
    pixels = [to_pixels(image, resizer, Framing()) for image in chosen[:CHECKED_IMAGES]]
    found = survey(upgraded(source.model), resizer.size)
    layer = find_features(found, layer or source.layer)
    model, error, root = _converted(source, found, layer, pixels)
    if views and not views_of(model):
        add_views_of(model, found, find_maps(found, layer), root)
    kept = None
    if width is not None:
        with loaded(model) as extractor:
            kept = narrow(model, extractor.embed(chosen), width, narrow_by)
    export = written(sealed(model.SerializeToString()), Path(output))
    return replace(
        export, error=error, layer=layer, preprocessing=source.preprocessing, variance_kept=kept
    )


def list_layers(source: Any, stated: Settings) -> list[str]:
    opened = open_source(source, stated)
    return candidates(survey(upgraded(opened.model), opened.preprocessing.resizer.size))


def open_source(source: Any, stated: Settings) -> Source:
    if preset := _preset(source):
        return from_onnx(preset, stated)
    if isinstance(source, os.PathLike) or (isinstance(source, str) and is_file_name(source)):
        return from_onnx(Path(source), stated)
    with requires_extra("torch"):
        from .sources.from_torch import from_torch, timm_network

        named = isinstance(source, str)
        return from_torch(timm_network(source, stated.get("size")) if named else source, stated)


def is_file_name(name: str) -> bool:
    return os.path.isfile(name) or name.lower().endswith((".onnx", ".pt"))  # noqa: PTH113


def written(data: bytes, path: Path) -> Export:
    """Measure an extractor, then write it."""
    model = onnx.load_from_string(data)
    with loaded(model, threads=1) as extractor:
        _, height, width, _ = model.graph.input[0].type.tensor_type.shape.dim
        size = width.dim_value, height.dim_value
        latency_ms = _latency_ms(extractor, np.zeros((*size[::-1], 3), np.uint8))
    operations = survey(model, size).operations()
    write_new(path, data)
    facts = len(data), extractor.dim, extractor.identity, operations, latency_ms
    return Export(path, *facts, views=views_of(model))


def _preset(source: Any) -> Path | None:
    if isinstance(source, str) and source in ("default", *PRESETS):
        return default_extractor(None if source == "default" else source).path
    return None


def _converted(
    source: Source, found: Survey, layer: str, pixels: Sequence[Array]
) -> tuple[onnx.ModelProto, float, bool]:
    """The extractor, how far it is from its source, and whether its features are rectified."""
    expected, conversion_error = source_features(source, found, layer, pixels)
    if len(pixels) > 1 and (expected == expected[0]).all() and np.ptp(pixels, axis=0).any():
        raise BadExtractor(f"{layer!r} is the same for every image; check mean, std and the layer")

    def attempt(repeated: bool) -> tuple[onnx.ModelProto, float, bool]:
        model = as_extractor(found, layer, source.preprocessing, repeated=repeated)
        with loaded(model) as extractor:
            error = largest_error(extractor.embed(pixels), expected)
        return model, within_tolerance(max(error, conversion_error)), wants_root(expected)

    try:
        return attempt(repeated=False)
    except BadExtractor:
        if found.batch == 1:
            raise
        return attempt(repeated=True)


def _spread(images: Images) -> list[Any]:
    """A folder lists class after class, so a part of it is taken from all over."""
    each = each_image(images)
    chosen = each if isinstance(each, list) else list(islice(each, MOST_IMAGES))
    if not chosen:
        raise BadImage("there are no images to check the export on")
    return [chosen[i] for i in np.random.default_rng(0).permutation(len(chosen))[:MOST_IMAGES]]


def _latency_ms(extractor: Extractor, frame: Array) -> float:
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 0.5 and len(times) < 50):
        start = time.perf_counter()
        extractor.embed_one(frame)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)
