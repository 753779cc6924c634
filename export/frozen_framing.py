"""Cropping and resizing as ONNX operators that give exactly the pixels of `Resizer`."""

import numpy as np
from onnx import TensorProto
from PIL import Image

from ..arrays import Array
from ..errors import BadArgument
from ..inputs.resizing import Region, Resizer, Size, blocks_of, box_of, sampled_rows, stretching
from .graph import CHANNELS_FIRST, CHANNELS_LAST, Algebra


def resized(g: Algebra, frames: str, frame: Size, region: Region, resizer: Resizer) -> str:
    """uint8 [n, frame's height, frame's width, 3] to the resizer's size."""
    if resizer.method == "area":
        return _by_area(g, frames, frame, region, resizer)
    left, top, right, bottom = box = box_of(frame, region)
    if not (grid := resizer.grid(box)):
        raise BadArgument(
            'a graph can resize frames only for an "area" extractor, or for a "sampled" one '
            f"from a region larger than its {resizer.width}x{resizer.height} input; this one is "
            f"{resizer.method!r}, and the region is {right - left:.0f}x{bottom - top:.0f}"
        )
    across, down = grid[0] // resizer.width, grid[1] // resizer.height
    rows = sampled_rows(frame[1], top, bottom, grid[1]).reshape(-1, down)
    columns = sampled_rows(frame[0], left, right, grid[0]).reshape(-1, across)
    samples = g.op("Gather", frames, g.constant(rows, np.int64), axis=1)
    samples = g.op("Gather", samples, g.constant(columns, np.int64), axis=3)
    wide = g.op("Cast", samples, to=TensorProto.INT32)  # [n, height, down, width, across, 3]
    sums = g.op("ReduceSum", wide, g.whole(2, 4), keepdims=0)
    return g.op("Cast", g.op("Gather", _means(across, down), sums), to=TensorProto.UINT8)


def _by_area(g: Algebra, frames: str, frame: Size, region: Region, resizer: Resizer) -> str:
    def rounded(x: str) -> str:
        return g.op("Floor", g.op("Add", x, 0.5))

    across, down = blocks_of(frame, region, resizer)
    bounds = g.whole(down.start, across.start), g.whole(down.stop, across.stop), g.whole(1, 2)
    x = g.op("Cast", g.op("Slice", frames, *bounds), to=TensorProto.FLOAT)
    x = g.op("Reshape", x, g.whole(0, down.number, down.side, -1))
    x = g.op("Reshape", g.op("ReduceSum", x, g.whole(2)), g.whole(0, 0, across.number, -1, 3))
    x = g.op("ReduceSum", x, g.whole(3), keepdims=0)
    x = g.op("Transpose", rounded(g.op("Div", x, across.side * down.side)), perm=CHANNELS_FIRST)
    x = g.op("MatMul", x, stretching(across.number, resizer.width).T)
    x = g.op("MatMul", stretching(down.number, resizer.height), x)
    x = g.op("Cast", g.op("Clip", rounded(x), 0, 255), to=TensorProto.UINT8)
    return g.op("Transpose", x, perm=CHANNELS_LAST)


def _means(across: int, down: int) -> Array:
    """For every sum of samples, their mean as Pillow rounds it, which is not always to nearest."""
    count = across * down
    samples = (np.arange(255 * count + 1)[:, None] + np.arange(count)) // count
    blocks = Image.fromarray(samples.astype(np.uint8).reshape(-1, across))
    return np.asarray(blocks.reduce((across, down)))[:, 0]
