"""Small data and extractors made on the spot."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from edge_cl import Extractor, Learner

DIM = 32


def tiny_onnx(seed=0, side=32):
    weights = np.random.default_rng(seed).standard_normal((16, 3, 3, 3)).astype(np.float32) / 255
    nodes = [
        helper.make_node("Transpose", ["pixels"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["planes"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Conv", ["floats", "weights"], ["mixed"], pads=[1] * 4),
        helper.make_node("Relu", ["mixed"], ["active"]),
        helper.make_node(
            "AveragePool",
            ["active"],
            ["pooled"],
            kernel_shape=[side // 2] * 2,
            strides=[side // 2] * 2,
        ),
        helper.make_node("Flatten", ["pooled"], ["features"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", side, side, 3])],
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["n", 64])],
        [numpy_helper.from_array(weights, "weights")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def pictures(kind, count, seed=0):
    """Noisy uint8 pictures of one 2x2 pattern of colours."""
    colours = np.random.default_rng(kind).uniform(30, 225, (2, 2, 3))
    noise = np.random.default_rng([kind, seed]).normal(0, 10, (count, 2, 2, 3))
    return (colours + noise).clip(0, 255).astype(np.uint8).repeat(24, axis=1).repeat(32, axis=2)


def picture_folders(root, labels, count=6, seed=0):
    for kind, label in enumerate(labels):
        (root / label).mkdir(parents=True)
        for number, pixels in enumerate(pictures(kind, count, seed)):
            Image.fromarray(pixels).save(root / label / f"{number}.png")
    return root


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def cluster(kind, count, seed=0, dim=DIM, noise=0.15):
    """Positive vectors around one centre, varying most along three directions."""
    shape = np.random.default_rng(kind)
    centre, directions = shape.gamma(2, size=dim), shape.standard_normal((3, dim))
    rng = np.random.default_rng([kind, seed])
    variation = rng.standard_normal((count, 3)) @ directions + rng.standard_normal((count, dim))
    return np.abs(centre + noise * variation).astype(np.float32)


def taught(path=None, classes=3, images=20, dim=DIM, **settings):
    learner = Learner.create(path, Extractor.vectors(dim), **settings)
    for kind in range(classes):
        learner.learn_class(cluster(kind, images, dim=dim), f"c{kind}")
    return learner


def probes(classes=3, dim=DIM):
    return np.vstack([cluster(kind, 4, seed=99, dim=dim) for kind in range(classes)])


def accuracy(learner, images, labels, among=None):
    answers = learner.predict_many(images, among)
    return 100 * np.mean([a.nearest == str(b) for a, b in zip(answers, labels, strict=True)])


def installed_copy(site):
    """The package as pip lays it out, for a Python that does not have it."""
    root = Path(__file__).parents[2]
    caches = shutil.ignore_patterns("__pycache__")  # Other test processes are writing to them.
    shutil.copytree(root / "edge_cl", site / "edge_cl", ignore=caches)
    for folder in ("quantization", "export", "firmware_bridge"):
        shutil.copytree(root / folder, site / "edge_cl" / folder, ignore=caches)
    return site
