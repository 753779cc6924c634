"""What a network expects of its input. It is stated or read from the network, never guessed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import BadArgument
from ..inputs.images import ColorOrder, Framing
from ..inputs.resizing import Resizer, Size

LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Preprocessing:
    """The network gets `(pixels / 255 - mean) / std`, with one number or one for each channel.

    `size` is a side or (width, height). `color_order` is the order of the network's channels,
    and of `mean` and `std`.
    """

    size: int | Size
    mean: float | Sequence[float]
    std: float | Sequence[float]
    resample: str = "bilinear"
    color_order: ColorOrder = "rgb"

    def __post_init__(self) -> None:
        Framing(color_order=self.color_order)
        size = self.resizer.size
        mean, std = _by_channel(self.mean, "mean"), _by_channel(self.std, "std")
        if min(std) <= 0:
            raise BadArgument(f"std is above 0, not {self.std!r}")
        if max(mean) > 1 or max(std) > 2:
            raise BadArgument(
                f"mean {self.mean} and std {self.std} look like values for pixels from 0 to 255; "
                "they are for pixels from 0 to 1, so divide both by 255"
            )
        for name, value in (("size", size), ("mean", mean), ("std", std)):
            object.__setattr__(self, name, value)

    @property
    def resizer(self) -> Resizer:
        return Resizer.checked(self.size, self.resample)

    def applied(self, pixels: Array, channels: int) -> Array:
        """uint8 RGB [height, width, 3] to float32 [channels, height, width]."""
        x = pixels / 255
        if channels == 1:
            if np.size(self.mean) + np.size(self.std) > 2:
                raise BadArgument("this network takes grey images, so mean and std are one number")
            x = (x @ LUMA)[..., None]
        x = x[..., ::-1] if self.color_order == "bgr" else x
        prepared: Array = ((x - self.mean) / self.std).transpose(2, 0, 1).astype(np.float32)
        return prepared

    def __str__(self) -> str:
        mean, std = (" ".join(f"{x:.4g}" for x in np.ravel(v)) for v in (self.mean, self.std))
        width, height = self.resizer.size
        return f"{width}x{height} {self.resample}, {self.color_order}, mean {mean}, std {std}"


def _by_channel(value: float | Sequence[float], name: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, np.ravel(value)))
        if len(numbers) in (1, 3) and all(map(math.isfinite, numbers)):
            return numbers
    except (TypeError, ValueError):
        pass
    raise BadArgument(f"{name} is one number or three, not {value!r}")
