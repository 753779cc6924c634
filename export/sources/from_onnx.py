"""Reading an ONNX classifier or backbone."""

from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto

from ...errors import BadArgument, BadExtractor
from ...extractors.network import RESAMPLE_KEY
from .source import Settings, Source, preprocessing_from
from .survey import declared_shape, image_input, layouts

AS_THEY_ARE = {"mean": 0.0, "std": 1 / 255}


def from_onnx(path: Path, stated: Settings) -> Source:
    if path.suffix.lower() in (".pt", ".pth", ".safetensors"):
        raise BadArgument(
            f"{str(path)!r} holds PyTorch weights: load them into their torch.nn.Module, and pass "
            "that to edge_cl.export.export_extractor"
        )
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:  # from the file system, protobuf, or the check of external data
        reason = getattr(error, "strerror", None) or error
        raise BadExtractor(f"cannot read {str(path)!r} as ONNX: {reason}") from error
    if not model.graph.node:
        raise BadExtractor(f"{str(path)!r} holds no network")
    given = image_input(model)
    own: dict[str, Any] = {}
    size = layouts(declared_shape(given))[0].size
    if None not in size:
        own["size"] = size
    if given.type.tensor_type.elem_type == TensorProto.UINT8:
        if stated.keys() & AS_THEY_ARE.keys():
            raise BadArgument("this network takes 8-bit pixels as they are: give no mean or std")
        own |= AS_THEY_ARE
    resample = {entry.key: entry.value for entry in model.metadata_props}.get(RESAMPLE_KEY)
    if resample is None:
        return Source(model, preprocessing_from(own, stated))
    # It is an extractor already.
    preprocessing = preprocessing_from(own | {"resample": resample}, stated)
    layer = model.graph.output[0].name if len(model.graph.output) == 1 else None
    return Source(model, preprocessing, layer=layer)
