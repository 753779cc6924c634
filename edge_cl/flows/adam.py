"""Adam (Kingma and Ba, 2015), the one optimizer of every method."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array

Objective = Callable[[Sequence[Array]], tuple[float, Sequence[Array]]]  # loss and gradients

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Adam:
    """Updates `parameters` in place."""

    def __init__(self, parameters: Sequence[Array]) -> None:
        self.parameters = parameters
        self._first = [np.zeros_like(p) for p in parameters]
        self._second = [np.zeros_like(p) for p in parameters]
        self._steps = 0

    def step(self, gradients: Sequence[Array], rates: Sequence[float]) -> None:
        self._steps += 1
        first_bias, second_bias = 1 - BETA_1**self._steps, 1 - BETA_2**self._steps
        state = zip(self.parameters, gradients, rates, self._first, self._second, strict=True)
        for parameter, gradient, rate, first, second in state:
            first += (1 - BETA_1) * (gradient - first)
            second += (1 - BETA_2) * (gradient * gradient - second)
            parameter -= rate / first_bias * first / (np.sqrt(second / second_bias) + EPSILON)


class Descent(NamedTuple):
    parameters: Sequence[Array]
    loss_before: float
    loss_after: float


def minimize(
    objective: Objective,
    start: Sequence[Array],
    rates: Sequence[float],
    steps: int,
    exact_loss: Callable[[Sequence[Array]], float] | None = None,
) -> Descent:
    """Take Adam steps on a cosine schedule. Keeps the start if they end up worse.

    `exact_loss` judges that when the objective sees only a mini-batch.
    """
    judge = exact_loss or (lambda parameters: objective(parameters)[0])
    adam = Adam([p.copy() for p in start])
    for step in range(steps):
        decay = (1 + math.cos(math.pi * step / steps)) / 2
        adam.step(objective(adam.parameters)[1], [rate * decay for rate in rates])
    before = judge(start)
    after = judge(adam.parameters) if steps else before
    return (
        Descent(adam.parameters, before, after)
        if after < before
        else Descent(start, before, before)
    )
