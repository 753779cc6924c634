"""Refining known classes from images without labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .extractors.extractor import Embedded
from .flows.features import prepare
from .methods.head import Head
from .methods.training_set import Reservoir, digest_of
from .model.state import MAX_ID, Model

POOL_VALUES = 8_000_000  # 16 MB; a longer stream is sampled evenly
NO_CLASS = MAX_ID + 1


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
        self._images = self._digest = 0
        self._kept = Reservoir[Array](POOL_VALUES // max(model.dim, model.max_classes))
        for source, features in stream:
            self._images += 1
            self._digest = (self._digest + digest_of(source)) % 2**32
            if is_known(features):
                self._kept.offer(prepare(features, model.root).astype(np.float16))

    def teach(self, head: Head) -> tuple[Model, UnlabeledResult]:
        repeated = (NO_CLASS, self._digest) in head.model.recent_lessons
        if repeated or not self._kept.items or not head.model.classes:
            return head.model, UnlabeledResult(self._images, 0, repeated)
        model = head.refined(np.stack(self._kept.items)).with_lesson(NO_CLASS, self._digest)
        return head.tidied(model), UnlabeledResult(self._images, len(self._kept.items))
