"""What Adam trains, because it has no closed form: how much each view counts, and how far a
class's own layer is to be trusted. Both are judged on images that the class was fitted without.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...flows.adam import Descent, minimize
from ...flows.features import split
from ..interface import SHARPNESS, TAIL
from ..training_set import MAX_WORTH, Fold
from .packing import Trained
from .score import SHORTLIST, Tables

# These have rows in `python -m benchmarks.ablation`.
DEFAULT_STEPS = 20
LEARNING_RATE = 0.35
WEIGHT_PRIOR, GAIN_PRIOR = 0.4, 30.0  # how firmly each is held to its start


def train(
    loss: "HeldOutLoss", start: Sequence[Trained], known: int, steps: int
) -> tuple[list[Trained], Descent]:
    """`known`: the class's earlier images, which hold its view weights more firmly."""
    log_gains, log_weights = np.transpose(start)
    firmness = WEIGHT_PRIOR * (1 + known / MAX_WORTH)

    def objective(changes: Sequence[Array]) -> tuple[float, list[Array]]:
        gains, moved = log_gains + changes[0], changes[1]
        gain_loss, by_gains = loss.of_gains(changes[0])
        weight_loss, by_weights = loss.of_weights(log_weights + moved)
        prior = float(GAIN_PRIOR * gains @ gains + firmness * moved @ moved) / 2
        gradients = [by_gains + GAIN_PRIOR * gains, by_weights + firmness * moved]
        return gain_loss + weight_loss + prior, gradients

    descent = minimize(objective, [*np.zeros((2, len(start)))], [LEARNING_RATE] * 2, steps)
    return list(map(Trained, *np.add([log_gains, log_weights], descent.parameters))), descent


class HeldOutLoss(NamedTuple):
    """For n held-out images, k candidates of which the last is their own class, and V views."""

    scores: Array  # [n, k, V] under the shared layer
    along: Array  # [n, V, r] the squared error along each row of the class's own layer
    energy: Array  # [n, V, r] stretch² − 1 of those rows
    worth: float  # of one image

    @classmethod
    def of(cls, tables: Tables, folds: Sequence[Fold], first_pass: Array) -> "HeldOutLoss":
        """`first_pass` is `scores` with every stored class."""
        order = (first_pass[:, :-1] @ tables.usual_weights).argsort(axis=1)
        rivals = np.take_along_axis(first_pass, order[:, : 2 * SHORTLIST, None], axis=1)
        scores = np.hstack([rivals, first_pass[:, -1:]], dtype=np.float64)
        along, energy = [], []
        rank = max(view.layers.codes.shape[1] for view in tables.views)
        for own, fold in enumerate(folds, tables.stored):
            errors, stretch = np.zeros((2, len(fold.held), len(tables.views), rank))
            for at, x in enumerate(split(fold.held, tables.widths)):
                layers = tables.views[at].layers
                found = layers.along(x, np.array([own]))[:, 0]
                errors[:, at, : found.shape[1]] = (found * layers.stretches[own]) ** 2
                stretch[:, at, : found.shape[1]] = layers.stretches[own] ** 2 - 1
            along.append(errors)
            energy.append(stretch)
        return cls(scores, np.vstack(along), np.vstack(energy), min(MAX_WORTH / len(scores), 1.0))

    def of_gains(self, log_gains: Array) -> tuple[float, Array]:
        """The class's own score of the images, on the scale of the odds, and its gradient."""
        gains = np.exp(log_gains)[:, None]
        stretched = 1 + gains * self.energy
        scale = self.worth * SHARPNESS / np.maximum(np.abs(self.scores[:, -1]), 1) / len(gains)
        scores = (np.log(stretched) - gains * self.along / stretched).sum(axis=2)
        slopes = (gains * (self.energy - self.along / stretched) / stretched).sum(axis=2)
        return float((scale * scores).sum()), (scale * slopes).sum(axis=0)

    def of_weights(self, log_weights: Array) -> tuple[float, Array]:
        """The cross-entropy of the decision's probabilities, and its gradient."""
        weights = np.exp(log_weights - log_weights.max())
        weighted = self.scores * (weights / weights.sum())
        best = weighted[np.arange(len(weighted)), weighted.sum(axis=2).argmin(axis=1), None]
        scale = np.maximum(np.abs(best.sum(axis=2, keepdims=True)), 1)
        gaps = (weighted - best) / scale  # [n, k, V]
        gap = gaps.sum(axis=2, keepdims=True)
        odds = (1 + gap * SHARPNESS / TAIL) ** -TAIL
        shares = odds / odds.sum(axis=1, keepdims=True)
        slopes = (gaps - gap * best / scale) * SHARPNESS / (1 + gap * SHARPNESS / TAIL)
        slopes -= (shares * slopes).sum(axis=1, keepdims=True)
        loss, gradient = -np.log(shares[:, -1]).sum(), slopes[:, -1].sum(axis=0)
        return self.worth * float(loss), self.worth * gradient
