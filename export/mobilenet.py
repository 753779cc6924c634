"""MobileNetV4-Conv-Small as an ONNX graph, built from its published weights without torch."""

from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = Mapping[str, NDArray[np.float32]]

FEATURE_DIM = 960
PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406])
PIXEL_STD = 255 * np.array([0.229, 0.224, 0.225])
BATCH_NORM_EPSILON = 1e-5


def build_mobilenet(weights: Weights, side: int) -> onnx.ModelProto:
    """Map uint8 pixels [n, side, side, 3] to pooled features [n, 960]."""
    net = _Builder(weights)
    x = net.node("Transpose", ["pixels"], perm=[0, 3, 1, 2])
    x = net.node("Cast", [x], to=TensorProto.FLOAT)
    # The mean cannot fold into the stem as the deviation does: the stem pads with zeros.
    x = net.node("Sub", [x, net.constant(PIXEL_MEAN.reshape(1, 3, 1, 1))])
    x = net.conv(x, "conv_stem", "bn1", stride=2, input_std=PIXEL_STD)
    for stage in (0, 1):
        x = net.conv(x, f"blocks.{stage}.0.conv", f"blocks.{stage}.0.bn1", stride=2)
        x = net.conv(x, f"blocks.{stage}.1.conv", f"blocks.{stage}.1.bn1")
    for stage in (2, 3):
        x = net.bottleneck(x, f"blocks.{stage}.0", stride=2)
        for index in range(1, 6):
            x = net.node("Add", [x, net.bottleneck(x, f"blocks.{stage}.{index}")])
    x = net.conv(x, "blocks.4.0.conv", "blocks.4.0.bn1")
    x = net.node("GlobalAveragePool", [x])
    net.nodes.append(helper.make_node("Flatten", [x], ["features"]))

    graph = helper.make_graph(
        net.nodes,
        "mobilenetv4_conv_small",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", side, side, 3])],
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["n", FEATURE_DIM])],
        net.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


class _Builder:
    """Collects nodes and constants; each method returns the name of the tensor it made."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: NDArray[np.float64]) -> str:
        name = f"w{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def node(self, op: str, inputs: list[str], **attributes: int | list[int]) -> str:
        name = f"x{len(self.nodes)}"
        node = helper.make_node(op, inputs, [name])
        node.attribute.extend(helper.make_attribute(*item) for item in sorted(attributes.items()))
        self.nodes.append(node)
        return name

    def conv(
        self,
        x: str,
        conv: str,
        norm: str,
        *,
        stride: int = 1,
        relu: bool = True,
        input_std: NDArray[np.float64] | None = None,
    ) -> str:
        """A convolution with its batch norm folded in.

        Folding uses only operations that IEEE 754 rounds exactly, so every machine gets the
        same bits and therefore the same extractor identity.
        """
        kernel = self.weights[f"{conv}.weight"].astype(np.float64)  # [out, in / groups, k, k]
        gain, shift, mean, variance = (
            self.weights[f"{norm}.{name}"].astype(np.float64)
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = kernel * gain[:, None, None, None]
        if input_std is not None:
            kernel = kernel / input_std[None, :, None, None]
        out_channels, group_width, size, _ = kernel.shape
        x = self.node(
            "Conv",
            [x, self.constant(kernel), self.constant(shift - mean * gain)],
            kernel_shape=[size, size],
            strides=[stride, stride],
            pads=[size // 2] * 4,
            group=out_channels if group_width == 1 else 1,
        )
        return self.node("Relu", [x]) if relu else x

    def bottleneck(self, x: str, block: str, stride: int = 1) -> str:
        """A universal inverted bottleneck; either depthwise layer may be absent."""
        for layer in ("dw_start", "pw_exp", "dw_mid", "pw_proj"):
            if f"{block}.{layer}.conv.weight" in self.weights:
                x = self.conv(
                    x,
                    f"{block}.{layer}.conv",
                    f"{block}.{layer}.bn",
                    stride=stride if layer == "dw_mid" else 1,
                    relu=layer in ("pw_exp", "dw_mid"),
                )
        return x
