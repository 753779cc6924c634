"""Fitting coupling flows to a class's centred vectors."""

from collections.abc import Callable, Sequence

import numpy as np

from ...arrays import Array
from ...flows.adam import Descent, minimize
from ...flows.coupling import LAYERS, Coupling, widths

BATCH = 128
RATE = 0.01
# The thesis's 2e-4 lets these flows overfit; the fewer the images, the more decay they need.
DECAY, DECAY_IMAGES = 0.05, 130
# Noise added to the vectors, as a share of their deviation; it halves at so many images.
JITTER, JITTER_IMAGES = 0.85, 1200

Loss = Callable[[Sequence[Array], Array], tuple[float, Sequence[Array]]]


def default_steps(vectors: int) -> int:
    return 100 + vectors // 8


def train(loss: Loss, start: Sequence[Array], x: Array, steps: int, rate: float = RATE) -> Descent:
    """Adam on mini-batches of x, with noise and weight decay."""
    rng, decay = np.random.default_rng(0), DECAY + DECAY_IMAGES / len(x)

    def on(batch: Array, parameters: Sequence[Array]) -> tuple[float, list[Array]]:
        value, gradients = loss(parameters, batch)
        penalty = decay / 2 * sum(float(np.vdot(p, p)) for p in parameters)
        return value + penalty, [g + decay * p for g, p in zip(gradients, parameters, strict=True)]

    # Windows into one table of noise cost far less than fresh noise for every batch.
    size = min(len(x), BATCH)
    deviation = JITTER / (1 + len(x) / JITTER_IMAGES) * x.std()
    table = deviation * rng.standard_normal(2 * size * x.shape[1], np.float32)

    def next_batch() -> Array:
        batch = x[rng.integers(len(x), size=size)] if len(x) > size else x
        jittered: Array = batch + table[rng.integers(batch.size) :][: batch.size].reshape(size, -1)
        return jittered

    return minimize(
        lambda parameters: on(next_batch(), parameters),
        start,
        [rate] * len(start),
        steps,
        exact_loss=lambda parameters: on(x, parameters)[0],
    )


def cold_start(dim: int, rank: int) -> list[Array]:
    """Downs, then ups, of a flow that begins as the identity."""
    rng = np.random.default_rng(0)
    sizes = [widths(dim, layer) for layer in range(LAYERS)]
    downs = [0.3 / read**0.5 * rng.standard_normal((rank, read), np.float32) for read, _ in sizes]
    return downs + [np.zeros((rank, changed), np.float32) for _, changed in sizes]


def own_matrices_loss(squash: bool) -> Loss:
    """For parameters as `cold_start` lays them out."""

    def loss(parameters: Sequence[Array], x: Array) -> tuple[float, Sequence[Array]]:
        value, by_downs, by_ups = Coupling(parameters[:LAYERS], parameters[LAYERS:], squash).loss(x)
        return value, by_downs + by_ups

    return loss


def join(downs: Sequence[Array], ups: Sequence[Array]) -> Array:
    """One [4·m, d] matrix: a layer reads and changes d values between them."""
    return np.vstack([np.hstack(pair) for pair in zip(downs, ups, strict=True)])


def split(matrix: Array) -> tuple[list[Array], list[Array]]:
    """The reverse of `join`, over any leading axes."""
    layers = np.split(matrix, LAYERS, axis=-2)
    reads = [widths(matrix.shape[-1], layer)[0] for layer in range(LAYERS)]
    return (
        [layer[..., :read] for layer, read in zip(layers, reads, strict=True)],
        [layer[..., read:] for layer, read in zip(layers, reads, strict=True)],
    )
