"""MobileNetV4-Conv-Small as a list of layers, read from its published weights without torch."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from .layers import PIXELS, Add, Conv, Layer

Weights = Mapping[str, Array]

PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406])
PIXEL_STD = 255 * np.array([0.229, 0.224, 0.225])
BATCH_NORM_EPSILON = 1e-5
MIDDLE, LAST = "blocks.3.0.dw_mid.conv", "blocks.4.0.conv"
VIEW_LAYERS = "blocks.1.1.conv", "blocks.2.5", MIDDLE


def mobilenet_layers(weights: Weights) -> list[Layer]:
    """From pixels less `PIXEL_MEAN` to the 960 channels that timm pools."""
    layers: list[Layer] = []

    def conv(name: str, norm: str, stride: int = 1, relu: bool = True) -> None:
        # Folding the batch norm takes only operations that IEEE 754 rounds exactly, so every
        # machine gets the same bits and therefore the same extractor identity.
        gain, shift, mean, variance = (
            weights[f"{norm}.{part}"].astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        factor = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = weights[f"{name}.weight"].astype(np.float64) * factor[:, None, None, None]
        if not layers:
            kernel = kernel / PIXEL_STD[None, :, None, None]
        source = layers[-1].name if layers else PIXELS
        deviation = np.abs(factor) * np.sqrt(variance)
        layers.append(
            Conv(name, source, kernel, shift - mean * factor, stride, relu, shift, deviation)
        )

    def bottleneck(block: str, stride: int = 1) -> None:
        for part in ("dw_start", "pw_exp", "dw_mid", "pw_proj"):  # A depthwise one may be absent.
            if f"{block}.{part}.conv.weight" in weights:
                relu = part in ("pw_exp", "dw_mid")
                step = stride if part == "dw_mid" else 1
                conv(f"{block}.{part}.conv", f"{block}.{part}.bn", step, relu)

    conv("conv_stem", "bn1", stride=2)
    for stage in (0, 1):
        conv(f"blocks.{stage}.0.conv", f"blocks.{stage}.0.bn1", stride=2)
        conv(f"blocks.{stage}.1.conv", f"blocks.{stage}.1.bn1")
    for stage in (2, 3):
        bottleneck(f"blocks.{stage}.0", stride=2)
        for index in range(1, 6):
            skipped = layers[-1].name
            bottleneck(f"blocks.{stage}.{index}")
            layers.append(Add(f"blocks.{stage}.{index}", (skipped, layers[-1].name)))
    conv(LAST, "blocks.4.0.bn1")
    return layers
