"""A network as it was brought, before anything is cut from it or added to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx

from ...arrays import Array
from ...errors import BadArgument
from ..preprocessing import Preprocessing

Settings = Mapping[str, Any]  # some of the fields of `Preprocessing`


@dataclass(frozen=True)
class Source:
    model: onnx.ModelProto
    preprocessing: Preprocessing
    # What `model` was converted from: normalised [1, channels, height, width] to its outputs.
    original: Callable[[Array], list[Array]] | None = None
    layer: str | None = None  # where the features are, if that is known


def preprocessing_from(own: Settings, stated: Settings) -> Preprocessing:
    settings = {**own, **stated}
    if missing := [name for name in ("size", "mean", "std") if name not in settings]:
        raise BadArgument(
            f"this network does not say how its input is prepared: state {' and '.join(missing)} "
            f"({', '.join(f'--{name}' for name in missing)}) as in its training. It gets "
            "(pixels / 255 - mean) / std"
        )
    return Preprocessing(**settings)
