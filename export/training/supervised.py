"""Training a small extractor from nothing, on base classes (Hocquet, 2021, section 6.3)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .augment import shifted
from .loop import Objective
from .networks import Network

MIXUP = 0.2


class Classifier(Objective):
    """Cross-entropy through a linear head, which is dropped afterwards."""

    batch_size = 100

    def __init__(self, network: Network, classes: int) -> None:
        super().__init__(network)
        self.head = nn.Linear(network.dim, classes)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        features = self.module(self.network.normalised(shifted(x)))
        return functional.cross_entropy(self.head(features), labels)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)


class GlowClassifier(Classifier):
    """Adds mixup, Adamax, and a head whose weights stay between -1 and 1."""

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        x = self.network.normalised(shifted(x))
        share = torch.distributions.Beta(MIXUP, MIXUP).sample().item()
        # Centred, or every step would move all the logits at once.
        logits = self.head(self.module(torch.lerp(x.roll(1, 0), x, share)).float() - 0.5)
        own, other = (functional.cross_entropy(logits, y) for y in (labels, labels.roll(1)))
        return torch.lerp(other, own, share)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adamax(self.parameters(), 5e-3, weight_decay=2e-4, foreach=True)

    def after_step(self) -> None:
        self.head.weight.data.clamp_(-1, 1)
