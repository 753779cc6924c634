"""ResNet-32 for small images (He et al., 2016, section 4.2)."""

from torch import Tensor, nn
from torch.nn import functional

WIDTHS, BLOCKS_A_STAGE = (16, 32, 64), 5


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.added = after - before
        self.body = nn.Sequential(
            _conv(before, after, 2 if self.added else 1), nn.ReLU(inplace=True), _conv(after, after)
        )
        # Starting as the identity steadies the first epochs (Goyal et al., 2017).
        nn.init.zeros_(self.body.get_parameter("2.1.weight"))

    def forward(self, x: Tensor) -> Tensor:
        skipped = x
        if self.added:
            skipped = functional.pad(functional.avg_pool2d(x, 2), (0, 0, 0, 0, 0, self.added))
        return functional.relu(self.body(x) + skipped)


def resnet32() -> nn.Sequential:
    widths = [width for width in WIDTHS for _ in range(BLOCKS_A_STAGE)]
    blocks = map(Block, [WIDTHS[0], *widths], widths)
    return nn.Sequential(
        _conv(3, WIDTHS[0]), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )


def _conv(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after))
