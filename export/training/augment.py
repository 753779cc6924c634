"""Random views of a batch of images [n, 3, h, w] from 0 to 1, another one for each image."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ..preprocessing import LUMA


def shifted(x: Tensor) -> Tensor:
    """Flipped, moved by up to an eighth and turned by up to 10 degrees, without blurring."""
    ones = x.new_ones(len(x))
    return _warped(x, ones, ones, ones / 4, _between(x, -10, 10), "nearest")


def distorted(x: Tensor) -> Tensor:
    """A flipped crop of at least a third of the area, under other light."""
    area, aspect = _between(x, 0.35, 1), _between(x, -0.25, 0.25).exp()
    width, height = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
    x = _warped(x, width, height, 1 - torch.maximum(width, height), x.new_zeros(len(x)), "bilinear")
    brightness, contrast, saturation = (_between(x, 0.7, 1.3).view(-1, 1, 1, 1) for _ in range(3))
    # Hues stay: colour is often what tells two parts apart.
    grey = (x * x.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    x = torch.lerp(grey.mean((2, 3), keepdim=True), torch.lerp(grey, x, saturation), contrast)
    return (x * brightness).clamp(0, 1)


def _warped(
    x: Tensor, width: Tensor, height: Tensor, reach: Tensor, degrees: Tensor, mode: str
) -> Tensor:
    width = width * _between(x, -1, 1).sign()
    cos, sin = (degrees * math.pi / 180).cos(), (degrees * math.pi / 180).sin()
    across, down = reach * _between(x, -1, 1), reach * _between(x, -1, 1)
    matrix = torch.stack([width * cos, -height * sin, across, width * sin, height * cos, down], 1)
    grid = functional.affine_grid(matrix.view(-1, 2, 3), list(x.shape), align_corners=False)
    return functional.grid_sample(x, grid, mode, "reflection", align_corners=False)


def _between(x: Tensor, low: float, high: float) -> Tensor:
    return x.new_empty(len(x)).uniform_(low, high)
