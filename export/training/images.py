"""Training images, decoded once as the board would and held in memory."""

import math
from collections.abc import Iterable
from operator import length_hint
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import BadImage
from ...inputs.images import Framing, to_pixels
from ..preprocessing import Preprocessing

MAX_BYTES = 8 * 2**30


def decoded(
    groups: Iterable[Iterable[Any]], preprocessing: Preprocessing, framing: Framing
) -> tuple[Tensor, list[int]]:
    """uint8 [n, height, width, 3], and how many images each group has."""
    resizer, data, counts = preprocessing.resizer, bytearray(), []
    shape, groups = (resizer.height, resizer.width, 3), list(groups)
    most = MAX_BYTES // math.prod(shape)

    def check(count: int) -> None:
        if count > most:
            raise BadImage(
                f"training holds its images in memory, up to {MAX_BYTES // 2**30} GiB: "
                f"at {resizer.width}x{resizer.height} that is {most:,} images"
            )

    check(sum(map(length_hint, groups)))
    for images in groups:
        counts.append(0)
        for image in images:
            data += to_pixels(image, resizer, framing).tobytes()
            counts[-1] += 1
            check(len(data) // math.prod(shape))
    return torch.from_numpy(np.frombuffer(data, np.uint8).reshape(-1, *shape)), counts
