"""The networks that can be trained, by name, and their way to an extractor's file."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ...arrays import Array
from ...errors import BadArgument, BadExtractor
from ...inputs.resizing import Size
from ..activity import expected_activity
from ..checking import largest_error, loaded, within_tolerance
from ..exporting import CHECKED_IMAGES, Export, export_extractor, is_file_name, written
from ..floating import float_model
from ..integer import integer_model
from ..preprocessing import Preprocessing
from ..presets import DEFAULT_PRESET, PRESETS, REPOSITORY, preset_backbone, serialized
from ..sources.from_torch import own_settings, timm_network
from ..sources.source import preprocessing_from
from . import checkpoint
from .glow import glow
from .resnet import resnet32

ARCHITECTURES = ("glow", "resnet32")
SIDES = (8, 16, 32, 64)


@dataclass(frozen=True)
class Network:
    architecture: str  # one of ARCHITECTURES, a preset or a timm name
    module: nn.Module  # normalised [n, 3, height, width] to features [n, dim]
    preprocessing: Preprocessing

    @property
    def dim(self) -> int:
        width, height = self.preprocessing.resizer.size
        return int(self.features(torch.zeros(1, height, width, 3)).shape[1])

    @torch.no_grad()
    def features(self, pixels: Tensor) -> Array:  # [n, height, width, 3] from 0 to 255
        found: Array = self.module.eval()(self.normalised(pixels.permute(0, 3, 1, 2) / 255)).numpy()
        return found

    def normalised(self, x: Tensor) -> Tensor:  # [n, 3, height, width] from 0 to 1
        both = self.preprocessing.mean, self.preprocessing.std
        mean, std = (x.new_tensor(values).view(-1, 1, 1) for values in both)
        return ((x - mean) / std).contiguous(memory_format=torch.channels_last)


def untrained(architecture: str, side: int) -> Network:
    if architecture not in ARCHITECTURES:
        raise BadArgument(f"the architectures are {', '.join(ARCHITECTURES)}, not {architecture!r}")
    if side not in SIDES:
        raise BadArgument(f"size is one of {', '.join(map(str, SIDES))}, not {side!r}")
    module = glow(side) if architecture == "glow" else resnet32()
    return Network(architecture, module, Preprocessing(side, 0.5, 0.25, "bicubic"))


def trained(source: str | Path, size: int | Size | None = None) -> Network:
    """A preset, a timm name, or the checkpoint of a finished run."""
    name = DEFAULT_PRESET if source == "default" else source
    named = isinstance(name, str) and (name in PRESETS or not is_file_name(name))
    if size is not None and (name in PRESETS or not named):
        raise BadArgument(f"{str(source)!r} has its own size; only a timm network takes another")
    if named:
        return _published(str(name), size, pretrained=True)
    if Path(name).suffix.lower() == ".onnx":
        raise BadArgument(
            "an ONNX file cannot be trained: name the preset or the timm network that it came "
            "from, or the checkpoint (.pt) that was written beside it"
        )
    saved = checkpoint.load(Path(name))
    run = saved["description"]
    if len(saved["losses"]) < run["epochs"]:
        raise BadExtractor(f"{str(name)!r} is not finished; run the command that began it again")
    preprocessing = Preprocessing(**run["preprocessing"])
    if run["architecture"] in ARCHITECTURES:
        network = untrained(run["architecture"], preprocessing.resizer.width)
    else:
        network = _published(run["architecture"], preprocessing.size, pretrained=False)
    weights = {k[7:]: v for k, v in saved["objective"].items() if k.startswith("module.")}
    network.module.load_state_dict(weights)
    return network


def exported(network: Network, output: Path, images: Tensor) -> Export:
    """An integer preset stays one, so that adapting it costs the board nothing."""
    name, module, preprocessing = network.architecture, network.module, network.preprocessing
    if name not in PRESETS or not PRESETS[name].integer:
        return export_extractor(module, output, images=images.numpy(), **asdict(preprocessing))
    weights = {k: v.numpy() for k, v in module.get_submodule("network").state_dict().items()}
    backbone, pixels = preset_backbone(name, weights), images[:CHECKED_IMAGES]
    expected = network.features(pixels)

    def error_of(model: onnx.ModelProto) -> float:
        with loaded(model) as extractor:  # The pooled features come first.
            return largest_error(extractor.embed(pixels.numpy())[:, : expected.shape[1]], expected)

    plain, activity = replace(backbone, view_layers=()), expected_activity(backbone)
    within_tolerance(error_of(float_model(plain)))  # The module gives no views to compare with.
    error = error_of(integer_model(plain, activity))
    export = written(serialized(integer_model(backbone, activity), name), output)
    return replace(export, error=error, preprocessing=preprocessing)


def _published(name: str, size: int | Size | None, pretrained: bool) -> Network:
    stated: dict[str, object] = {} if size is None else {"size": size}
    if name in PRESETS:
        stated = {"size": PRESETS[name].side, "resample": PRESETS[name].resample}
    module = timm_network(REPOSITORY if name in PRESETS else name, size, pretrained=pretrained)
    return Network(name, _Pooled(module), preprocessing_from(own_settings(module), stated))


class _Pooled(nn.Module):
    """A timm network up to its pooling."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        network: Any = self.network
        x = network.forward_features(x)
        is_map = x.ndim == 4 and x.shape[1] == network.num_features
        pooled: Tensor = x.mean((2, 3)) if is_map else network.forward_head(x, pre_logits=True)
        return pooled
