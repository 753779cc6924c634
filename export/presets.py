"""The ready-made extractors. A released preset never changes."""

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import BadArgument, BadExtractor
from ..extractors import Extractor
from ..extractors.network import RESAMPLE_KEY
from ..extractors.seal import file_identity, sealed
from ..storage.durable import writing
from .layers import Backbone, Tap
from .mobilenet import LAST, MIDDLE, PIXEL_MEAN, VIEW_LAYERS, Weights, mobilenet_layers

if TYPE_CHECKING:
    import onnx

REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
REVISION = "331fb803779522b685cf942e15f914fb6741c1eb"
WEIGHTS_SHA256 = "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4"

DEFAULT_PRESET = "camera"


class Preset(NamedTuple):
    identity: str
    side: int
    resample: str
    integer: bool
    taps: tuple[Tap, ...]
    views: tuple[int, ...]  # their widths, for planning before the preset is built
    view_layers: tuple[str, ...] = ()
    stem_channels: int = 12


# A middle layer knows strokes and textures that the last has given up for ImageNet's classes.
_TWO_TAPS = Tap(LAST, 960), Tap(MIDDLE, 320, 0.5)

PRESETS = {
    "camera": Preset(
        "5901fa46485f46aaa5bc3d51b29bd886",
        160,
        "area",
        True,
        _TWO_TAPS,
        (1280, 800, 256, 216),
        VIEW_LAYERS,
        4,
    ),
    "fast": Preset("3ea7b1b31a22574301e756ab83117914", 160, "sampled", True, _TWO_TAPS, (1280,)),
    "accurate": Preset(
        "8e84cfd044dd515689c7239fb21e55d4", 224, "bicubic", False, (Tap(LAST, 960),), (960,)
    ),
}


def default_extractor(preset: str | None = None) -> Extractor:
    """A ready-made extractor. The first call downloads 15 MB; later ones read the cache."""
    preset = DEFAULT_PRESET if preset is None else preset
    if preset not in PRESETS:
        raise BadArgument(f"the presets are {', '.join(PRESETS)}, not {preset!r}")
    path = cache_folder() / f"{preset}.onnx"
    if extractor := _load_if_intact(path, preset):
        return extractor
    try:
        data = _build(preset)
    except ImportError as error:
        raise BadExtractor(
            f"building the extractor needs the [export] extra ({error}). {_by_hand(path)}"
        ) from error
    with writing(path, make_folder=True) as folder:
        folder.write(path, data)
    if extractor := _load_if_intact(path, preset):
        return extractor
    raise BadExtractor(f"{str(path)!r} did not build to its published identity. {_by_hand(path)}")


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("EDGE_CL_CACHE") or base / "edge-cl")


def _load_if_intact(path: Path, preset: str) -> Extractor | None:
    try:
        intact = file_identity(path).hex() == PRESETS[preset].identity
    except BadExtractor:
        return None
    return Extractor.load(path) if intact else None


def preset_backbone(preset: str, weights: Weights | None = None) -> Backbone:
    """With the published weights unless others are given."""
    from safetensors.numpy import load

    weights = weights or load(_download_weights(cache_folder() / f"{preset}.onnx"))
    _, side, _, _, taps, _, view_layers, stem_channels = PRESETS[preset]
    return Backbone(mobilenet_layers(weights), taps, side, PIXEL_MEAN, view_layers, stem_channels)


def serialized(model: "onnx.ModelProto", preset: str) -> bytes:
    model.metadata_props.add(key=RESAMPLE_KEY, value=PRESETS[preset].resample)
    model.doc_string = f"Weights: https://huggingface.co/{REPOSITORY}, Apache-2.0."
    return sealed(model.SerializeToString())


def _build(preset: str) -> bytes:
    from .activity import expected_activity
    from .floating import float_model
    from .integer import integer_model

    backbone = preset_backbone(preset)
    if PRESETS[preset].integer:
        model = integer_model(backbone, expected_activity(backbone))
    else:
        model = float_model(backbone)
    return serialized(model, preset)


def _download_weights(path: Path) -> bytes:
    from huggingface_hub import hf_hub_download

    try:
        file = Path(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
        data = file.read_bytes()
    except Exception as error:  # The hub client passes on the errors of whatever it is built on.
        raise BadExtractor(
            f"cannot download {REPOSITORY} from huggingface.co ({type(error).__name__}). "
            f"{_by_hand(path)}"
        ) from error
    if hashlib.sha256(data).hexdigest() != WEIGHTS_SHA256:
        raise BadExtractor(
            f"{str(file.resolve())!r} has the wrong checksum; delete it and try again"
        )
    return data


def _by_hand(path: Path) -> str:
    return (
        f"On a machine with the internet, run `edge-cl export {path.stem} -o {path.name}`, "
        f"then copy that file to {path} or pass it as the extractor (--extractor)."
    )
