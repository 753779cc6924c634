"""Two additive coupling blocks (Hocquet, 2021, equation 4.4), with their gradients.

The input is split in two halves. Four times over, one half is left alone and the other has
g(that half) added to it, so the network inverts by subtraction and preserves volume.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array

LAYERS = 4


def widths(dim: int, layer: int) -> tuple[int, int]:
    """How many values a layer reads, and how many it changes."""
    first, second = dim // 2, dim - dim // 2
    return (first, second) if layer % 2 else (second, first)


@dataclass(frozen=True)
class Coupling:
    """g(h) = s(h·downᵀ)·up, where s is tanh or nothing. Leading axes run many flows at once."""

    downs: Sequence[Array]  # [..., m, read]
    ups: Sequence[Array]  # [..., m, changed]
    squash: bool

    def forward(self, x: Array) -> Array:  # [..., n, d]
        return np.concatenate(self._run(x)[0], axis=-1)

    def inverse(self, z: Array) -> Array:
        read, changed = np.split(z, [z.shape[-1] // 2], axis=-1)
        for down, up in zip(self.downs[::-1], self.ups[::-1], strict=True):
            read, changed = changed - self._hidden(read, down) @ up, read
        return np.concatenate([read, changed], axis=-1)

    def loss(self, x: Array) -> tuple[float, list[Array], list[Array]]:
        """The mean of ½‖f(x)‖² over x [n, d], and its gradients by `downs` and `ups`."""
        halves, tape = self._run(x)
        loss = sum(float(np.square(half).sum()) for half in halves) / (2 * len(x))
        by_read, by_changed = (half / len(x) for half in halves)
        by_downs: list[Array] = []
        by_ups: list[Array] = []
        for down, up, (read, hidden) in zip(
            self.downs[::-1], self.ups[::-1], tape[::-1], strict=True
        ):
            by_hidden = by_changed @ up.T
            if self.squash:
                by_hidden *= 1 - hidden * hidden
            by_ups.insert(0, hidden.T @ by_changed)
            by_downs.insert(0, by_hidden.T @ read)
            by_read, by_changed = by_changed, by_read + by_hidden @ down
        return loss, by_downs, by_ups

    def _run(self, x: Array) -> tuple[list[Array], list[tuple[Array, Array]]]:
        changed, read = np.split(x, [x.shape[-1] // 2], axis=-1)
        tape = []
        for down, up in zip(self.downs, self.ups, strict=True):
            hidden = self._hidden(read, down)
            tape.append((read, hidden))
            changed, read = read, changed + hidden @ up
        return [changed, read], tape

    def _hidden(self, read: Array, down: Array) -> Array:
        hidden: Array = read @ down.mT
        return np.tanh(hidden) if self.squash else hidden
