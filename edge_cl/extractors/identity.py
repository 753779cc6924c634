"""What an ONNX file computes, as a hash.

Names, comments, the producer and the order of weights are left out, so that saving a file again
keeps its identity, while any change to a weight, an operator or the preprocessing gives a new one.
The onnx package is too large for a board, so the fields are read by their numbers in onnx.proto.
"""

import hashlib
from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from ..errors import BadExtractor

METADATA_PREFIX = b"edge_cl."


def onnx_identity(data: bytes) -> bytes:
    try:
        return _identity(_fields(data))
    except (DecodeError, LookupError, TypeError) as error:
        raise BadExtractor("it is damaged, or is not an ONNX file") from error


def _identity(model: defaultdict[int, list[Any]]) -> bytes:
    graph = _fields(*model[7])
    tensors: dict[bytes, bytes] = {}  # name -> hash of everything that makes the tensor
    for value in map(_fields, graph[11]):  # inputs: name, type
        tensor_type = _fields(*_fields(*value[2])[1])
        sizes = [_fields(size)[1] for size in _fields(*tensor_type[2])[1]]
        tensors[value[1][0]] = _hash(tensor_type[1], sizes[1:])
    for weight in map(_fields, graph[5]):  # dims, type, values in raw or typed form, name
        if weight[13]:  # They could change unnoticed, and would not be copied beside a model.
            raise BadExtractor("its weights are in another file; `edge-cl export` joins the two")
        values = (chunk for number in (4, 5, 7, 9, 10, 11) for chunk in weight[number])
        tensors[weight[8][0]] = _hash(weight[1], weight[2], *values)
    for node in map(_fields, graph[1]):  # inputs, outputs, operator, attributes, domain
        inputs = [tensors.get(name) for name in node[1]]
        step = _hash(node[4], b"".join(node[7]), *sorted(node[5]), inputs)
        tensors |= {name: _hash(step, slot) for slot, name in enumerate(node[2])}
    outputs = [tensors[_fields(value)[1][0]] for value in graph[12]]
    opsets = sorted((b"".join(opset[1]), opset[2]) for opset in map(_fields, model[8]))
    settings = sorted(
        (entry[1][0], entry[2])
        for entry in map(_fields, model[14])
        if entry[1][0].startswith(METADATA_PREFIX)
    )
    return _hash(outputs, opsets, settings, *model[25])[:16]  # 25: functions


def _fields(*chunks: bytes) -> defaultdict[int, list[Any]]:
    fields = defaultdict(list)
    for chunk in chunks:
        found: Any = UnknownFieldSet(Empty.FromString(chunk))
        for field in found:
            fields[field.field_number].append(field.data)
    return fields


def _hash(*parts: object) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.digest()
