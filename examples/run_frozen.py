"""Run a frozen model with onnxruntime alone. `pixels_of` is what a port has to reproduce.

edge-cl freeze parts.ecl -o parts.onnx
python examples/run_frozen.py parts.onnx frame.png
"""

import json
import os
import sys

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


def pixels_of(
    frame: Image.Image, region: list[float], width: int, height: int, resample: str
) -> NDArray[np.uint8]:
    """An upright RGB frame to uint8 [height, width, 3], exactly as `predict` does it."""
    left, top, right, bottom = np.multiply(region, frame.size * 2).tolist()
    box, across, down = (left, top, right, bottom), (right - left) / width, (bottom - top) / height
    if resample == "sampled" and across > 1 and down > 1:
        x, y = (2 if across <= 4 else 3), (2 if down <= 4 else 3)
        samples = frame.resize((x * width, y * height), Image.Resampling.NEAREST, box)
        return np.asarray(samples.reduce((x, y)))
    kernel = Image.Resampling.BILINEAR if resample == "bilinear" else Image.Resampling.BICUBIC
    return np.asarray(frame.resize((width, height), kernel, box, reducing_gap=1.0))


def main(model: str, *files: str) -> None:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    labels, region = (json.loads(metadata[f"edge_cl.{key}"]) for key in ("labels", "region"))
    _, height, width, _ = session.get_inputs()[0].shape
    resample = metadata.get("edge_cl.resample", "bilinear")
    for file in files:
        frame = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
        pixels = pixels_of(frame, region, width, height, resample)
        (class_id,), (nearest,) = session.run(["class_id", "nearest"], {"pixels": pixels[None]})
        print(f"{file}: {labels[nearest] if class_id >= 0 else 'none of these'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
