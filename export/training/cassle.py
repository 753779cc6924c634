"""Adapting to images without labels, while keeping what was known (Fini et al., 2022).

One loss does both. It draws two views of an image together, and it holds the new features to the
previous extractor's: not to equal them, but to let a small network predict them.
"""

import copy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from .augment import distorted
from .loop import Objective, digest
from .networks import Network

HIDDEN, PROJECTED = 1024, 256
REDUNDANCY = 5e-3
HEAD_RATE = 2e-4


class Cassle(Objective):
    batch_size = 32

    def __init__(self, network: Network, distillation: float, learning_rate: float) -> None:
        super().__init__(network)
        dim = network.dim
        self.projector, self.predictor = _perceptron(dim, PROJECTED), _perceptron(dim, dim)
        for parameter in self.predictor[-1].parameters():  # It predicts a change, at first none.
            nn.init.zeros_(parameter)
        self.previous = copy.deepcopy(network.module).requires_grad_(False)
        self.distillation, self.learning_rate = distillation, learning_rate

    def forward(self, x: Tensor) -> Tensor:
        views = self.network.normalised(distorted(x.repeat(2, 1, 1, 1)))
        features = self.module(views)
        loss = barlow_twins(*self.projector(features).chunk(2))
        if self.distillation:
            first = features[: len(x)]
            predicted, before = first + self.predictor(first), self.previous(views[: len(x)])
            loss = loss + self.distillation * barlow_twins(predicted, before)
        return loss

    def settings(self) -> dict[str, object]:
        weights = digest(self.previous.state_dict().values())
        return {"source": weights, "distillation": self.distillation, "rate": self.learning_rate}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Batch norms keep their statistics. Replacing them forgets, and no loss can resist it.
        self.module.eval()
        self.previous.eval()
        return self

    def optimizer(self) -> torch.optim.Optimizer:
        heads = [*self.projector.parameters(), *self.predictor.parameters()]
        optimizer = torch.optim.Adam(heads, HEAD_RATE, foreach=True)
        optimizer.add_param_group({"params": self.module.parameters(), "lr": self.learning_rate})
        return optimizer


def barlow_twins(a: Tensor, b: Tensor) -> Tensor:  # [n, d] each
    """Each feature should agree with its twin and with no other (Zbontar et al., 2021)."""
    a, b = (functional.batch_norm(x.float(), None, None, training=True) for x in (a, b))
    correlation = (a.T @ b).float() / len(a)
    twins = correlation.diagonal()
    others = correlation.square().sum() - twins.square().sum()
    return ((1 - twins).square().sum() + REDUNDANCY * others) / len(twins)


def _perceptron(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(before, HIDDEN), nn.BatchNorm1d(HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, after)
    )
