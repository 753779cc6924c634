"""PyTorch modules and timm's networks, converted to ONNX."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import timm
import torch
from torch import Tensor, nn

from ...arrays import Array
from ...errors import BadArgument, BadExtractor
from ...inputs.resizing import Resizer
from .source import Settings, Source, preprocessing_from

OPSET = 18


def from_torch(module: object, stated: Settings) -> Source:
    if not isinstance(module, nn.Module):
        raise BadArgument(f"expected a name, a path or a torch.nn.Module, not {module!r}")
    preprocessing = preprocessing_from(own_settings(module), stated)
    network = _Flattened(copy.deepcopy(module)).cpu().float().eval()
    first = next((each for each in module.modules() if isinstance(each, nn.Conv2d)), None)
    channels = 1 if first is not None and first.in_channels == 1 else 3
    example = torch.zeros(1, channels, preprocessing.resizer.height, preprocessing.resizer.width)

    @torch.no_grad()
    def original(x: Array) -> list[Array]:
        return [output.numpy() for output in network(torch.tensor(x))]

    try:
        original(example.numpy())
    except Exception as error:
        raise BadExtractor(f"the module fails on {list(example.shape)}: {error}") from error
    try:
        with _quiet():
            program = torch.onnx.export(network, (example,), opset_version=OPSET, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).splitlines()[0]
        raise BadExtractor(f"PyTorch cannot convert the module to ONNX: {reason}") from error
    assert program is not None
    return Source(program.model_proto, preprocessing, original)


def timm_network(name: str, size: Any = None, *, pretrained: bool = True) -> nn.Module:
    name = name.removeprefix("timm/")
    try:
        known = timm.get_pretrained_cfg(name)
    except RuntimeError as error:  # an unknown tag
        raise BadArgument(f"timm has no weights named {name!r}") from error
    if known is None:
        raise BadArgument(
            f"{name!r} is no preset, no file and no timm name, such as resnet18.tv_in1k or "
            "vit_small_patch14_dinov2.lvd142m"
        )
    options: dict[str, Any] = {}
    if size is not None and known.fixed_input_size:
        resizer = Resizer.checked(size, "bilinear")
        options["img_size"] = resizer.height, resizer.width
    try:
        return timm.create_model(name, pretrained=pretrained, exportable=True, **options)
    except Exception as error:  # The hub client passes on the errors of whatever it is built on.
        reason = str(error).partition("\n")[0]
        raise BadExtractor(f"cannot load timm's {name!r}: {reason}") from error


def own_settings(module: nn.Module) -> Settings:
    """timm's networks carry theirs."""
    if not (config := getattr(module, "pretrained_cfg", None)):
        return {}
    _, height, width = config["input_size"]
    resample = "bicubic" if config["interpolation"] == "bicubic" else "bilinear"
    return {"size": (width, height), "mean": config["mean"], "std": config["std"]} | {
        "resample": resample
    }


class _Flattened(nn.Module):
    """Gives the tensors of whatever the module returns."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> list[Tensor]:
        return _tensors(self.module(x))


def _tensors(value: object) -> list[Tensor]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in _tensors(part)]
    return [value] if isinstance(value, Tensor) else []


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on its own workings; the check that follows is what counts."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
