"""Refining known classes from images without labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .errors import Unsupported
from .extractors.extractor import Embedded
from .flows.features import prepare
from .methods import METHODS
from .methods.training_set import Digest, Reservoir
from .model.state import NO_CLASS, Model

POOL_VALUES = 8_000_000  # 16 MB; a longer stream is sampled evenly


@dataclass(frozen=True)
class UnlabeledResult:
    images: int
    used: int  # the rest belong to no class, or were sampled out
    repeated: bool = False  # the model had these very images already, so nothing changed


class Pool:
    """The images of a stream that `is_known` accepts, in bounded memory."""

    def __init__(
        self, stream: Iterable[Embedded], model: Model, is_known: Callable[[Array], bool]
    ) -> None:
        self._images, self._digest = 0, Digest()
        self._kept = Reservoir[Array](POOL_VALUES // max(model.dim, model.max_classes))
        for embedded in stream:
            self._images += 1
            self._digest.add(embedded)
            if is_known(embedded.features):
                self._kept.offer(prepare(embedded.features, model.root).astype(np.float16))

    def teach(self, model: Model) -> tuple[Model, UnlabeledResult]:
        repeated = model.has_lesson(NO_CLASS, self._digest.value)
        if repeated or not self._kept.items or not model.classes:
            return model, UnlabeledResult(self._images, 0, repeated)
        if not (learn := METHODS[model.method].learn_unlabeled):
            raise Unsupported(f"{model.method} cannot learn from unlabeled images")
        model = learn(model, np.stack(self._kept.items)).with_lesson(NO_CLASS, self._digest.value)
        return model, UnlabeledResult(self._images, len(self._kept.items))
