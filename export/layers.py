"""A convolutional network as plain arrays, before it is written as float or integer ONNX."""

from dataclasses import dataclass
from typing import Any

from ..arrays import Array

PIXELS = "pixels"


@dataclass(frozen=True)
class Conv:
    name: str
    source: str
    kernel: Array  # [out, in, k, k], or [out, 1, k, k] if depthwise
    bias: Array
    stride: int
    relu: bool
    mean: Array  # [out] of the output before the ReLU, as its batch norm had it in training
    deviation: Array

    @property
    def depthwise(self) -> bool:
        return bool(self.kernel.shape[1] == 1)

    @property
    def attributes(self) -> dict[str, Any]:
        channels, _, size, _ = self.kernel.shape
        return {
            "group": channels if self.depthwise else 1,
            "kernel_shape": [size, size],
            "pads": [size // 2] * 4,
            "strides": [self.stride] * 2,
        }


@dataclass(frozen=True)
class Add:
    name: str
    sources: tuple[str, str]


Layer = Conv | Add


@dataclass(frozen=True)
class Tap:
    """The first `channels` channels of a layer, averaged over the image, are features."""

    layer: str
    channels: int
    weight: float = 1.0


@dataclass(frozen=True)
class Backbone:
    layers: list[Layer]
    taps: tuple[Tap, ...]
    side: int
    pixel_mean: Array  # taken off before the first layer
    view_layers: tuple[str, ...] = ()  # the three maps that `add_views` takes, if it has views
    stem_channels: int = 12  # of the 8-bit form; 4 gives the same features with fewer products

    @property
    def dim(self) -> int:
        return sum(tap.channels for tap in self.taps)

    def shape_of(self, name: str) -> tuple[int, int]:
        """The side and the channels of a layer's output."""
        shapes = {PIXELS: (self.side, 3)}
        for layer in self.layers:
            if isinstance(layer, Add):
                shapes[layer.name] = shapes[layer.sources[0]]
            else:
                shapes[layer.name] = -(-shapes[layer.source][0] // layer.stride), len(layer.kernel)
        return shapes[name]
