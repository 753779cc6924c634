"""An extractor made of invertible layers (Hocquet, 2021, chapter 6; Kingma and Dhariwal, 2018).

Each layer keeps all that it is given, so what later classes need is lost only where channels are
dropped.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

FIRST_CHANNELS, HIDDEN, FLOWS_A_LEVEL = 16, 48, 3
LAST_SIDE = 2


class ActNorm(nn.Module):
    """A learned shift and scale for each channel, which start by standardising the first batch."""

    started: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(channels, 1, 1))
        self.log_scale = nn.Parameter(torch.zeros(channels, 1, 1))
        self.register_buffer("started", torch.tensor(False))

    def forward(self, x: Tensor) -> Tensor:
        if self.training and not self.started:
            with torch.no_grad():
                deviation, mean = torch.std_mean(x.float(), (0, 2, 3))
                self.log_scale.copy_(-(deviation + 1e-3).log()[:, None, None])
                self.shift.copy_(-mean[:, None, None] * self.log_scale.exp())
                self.started.fill_(True)
        return torch.addcmul(self.shift.to(x.dtype), x, self.log_scale.exp().to(x.dtype))

    def inverse(self, y: Tensor) -> Tensor:
        return (y - self.shift) / self.log_scale.exp()


class InvertibleConv(nn.Module):
    """A 1x1 convolution by P·L·U. U's diagonal is an exponential, so it never becomes singular."""

    permutation: Tensor
    signs: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        permutation, lower, upper = torch.linalg.lu(
            nn.init.orthogonal_(torch.empty(channels, channels))
        )
        self.register_buffer("permutation", permutation.argmax(1))
        self.register_buffer("signs", upper.diagonal().sign())
        self.triangles = nn.Parameter(lower.tril(-1) + upper.triu(1))
        self.log_diagonal = nn.Parameter(upper.diagonal().abs().log())

    def matrix(self) -> Tensor:
        upper = self.triangles.triu(1) + torch.diag(self.signs * self.log_diagonal.exp())
        return (self.triangles.tril(-1) @ upper + upper)[self.permutation]

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.matrix()[..., None, None])

    def inverse(self, y: Tensor) -> Tensor:
        return functional.conv2d(y, self.matrix().inverse()[..., None, None])


class AffineCoupling(nn.Module):
    """Half of the channels shift and scale the other half."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        last = nn.Conv2d(HIDDEN, channels, 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.network = nn.Sequential(
            nn.Conv2d(channels // 2, HIDDEN, 3, padding=1),
            nn.SiLU(),  # Swish
            nn.Conv2d(HIDDEN, HIDDEN, 1),
            nn.SiLU(),
            last,
        )

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, 1)
        shift, scale = self._shift_and_scale(kept)
        # The changed half goes first: it is the one that a split keeps.
        return torch.cat([(changed + shift) * scale, kept], 1)

    def inverse(self, y: Tensor) -> Tensor:
        changed, kept = y.chunk(2, 1)
        shift, scale = self._shift_and_scale(kept)
        return torch.cat([kept, changed / scale - shift], 1)

    def _shift_and_scale(self, kept: Tensor) -> tuple[Tensor, Tensor]:
        shift, gate = self.network(kept).chunk(2, 1)
        return shift, torch.sigmoid(gate + 2)


class Squeeze(nn.Module):
    """[c, h, w] to [4c, h/2, w/2]."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.pixel_unshuffle(x, 2)

    def inverse(self, y: Tensor) -> Tensor:
        return functional.pixel_shuffle(y, 2)


class SplitAndDrop(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.chunk(2, 1)[0]


def glow(side: int) -> nn.Sequential:
    """Every level halves the side and the number of values. At 32 px it gives 1,024 features."""
    channels = FIRST_CHANNELS
    layers: list[nn.Module] = [nn.Conv2d(3, channels, 3, padding=1)]
    while side > LAST_SIDE:
        for _ in range(FLOWS_A_LEVEL):
            layers += [ActNorm(channels), InvertibleConv(channels), AffineCoupling(channels)]
        layers += [SplitAndDrop(), Squeeze()]
        side, channels = side // 2, channels * 2
    # Without the batch norm, most features saturate within an epoch and stop learning.
    norm = nn.BatchNorm2d(channels, affine=False)
    return nn.Sequential(*layers, norm, nn.Flatten(), nn.Sigmoid())
