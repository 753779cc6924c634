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
    if resample == "area":
        left, right, x = blocks(frame.width, region[0], region[2], width)
        top, bottom, y = blocks(frame.height, region[1], region[3], height)
        means = np.asarray(frame.reduce((x, y), (left, top, right, bottom))).transpose(2, 0, 1)
        planes = weights(means.shape[1], height) @ means @ weights(means.shape[2], width).T
        return np.floor(planes + 0.5).clip(0, 255).astype(np.uint8).transpose(1, 2, 0)
    left, top, right, bottom = np.multiply(region, frame.size * 2).tolist()
    box, across, down = (left, top, right, bottom), (right - left) / width, (bottom - top) / height
    if resample == "sampled" and across > 1 and down > 1:
        x, y = (2 if across <= 4 else 3), (2 if down <= 8 else 3)
        samples = frame.resize((x * width, y * height), Image.Resampling.NEAREST, box)
        return np.asarray(samples.reduce((x, y)))
    kernel = Image.Resampling.BILINEAR if resample == "bilinear" else Image.Resampling.BICUBIC
    return np.asarray(frame.resize((width, height), kernel, box, reducing_gap=1.0))


def blocks(length: int, low: float, high: float, target: int) -> tuple[int, int, int]:
    """Along one axis: where the averaged blocks start and stop, and their side."""
    sides = (2**power for power in range(8, 0, -1))
    side = next((side for side in sides if (high - low) * length / side >= 7 / 8 * target), 1)
    start, stop = (min(round(edge * length / side), length // side) * side for edge in (low, high))
    start = min(start, (length // side - 1) * side)
    return start, max(stop, start + side), side


def weights(given: int, wanted: int) -> NDArray[np.float64]:
    """[wanted, given], in steps of 1/128."""
    step, rows = given / wanted, []
    for output in range(wanted):
        d = abs(np.arange(given) + 0.5 - (output + 0.5) * step)
        cubic = np.select(
            [d < 1, d < 2], [np.polyval([1.5, -2.5, 0, 1], d), np.polyval([-0.5, 2.5, -4, 2], d)]
        )
        total = np.cumsum(cubic if step < 1 else np.clip((step + 1) / 2 - d, 0, 1))
        rows.append(np.diff(np.rint(total / total[-1] * 128), prepend=0) / 128)
    return np.array(rows)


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
