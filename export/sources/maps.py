"""Finding the three feature maps from which another network's views are made."""

import math
from typing import NamedTuple

from ...errors import BadExtractor
from .features import image_nodes, inputs_of, needed_for, pooled_axes
from .survey import WEIGHTED, Survey

STRIDES = 8, 16, 32
MOST_EXTRA_TOKENS = 8  # A transformer's class token and registers come before its patches.


class Map(NamedTuple):
    """A tensor with a vector of channels for each place in the image."""

    name: str
    height: int
    width: int
    channels: int
    channels_last: bool


def find_maps(survey: Survey, layer: str) -> list[Map]:
    """The last map at each of `STRIDES`, or at the nearest that the network has.

    Strides that come to the same size, as all do in a transformer, share out its depth.
    """
    maps: list[Map] = []
    for name in _trunk(survey, layer):
        if found := _as_map(survey, name, maps[-1] if maps else None):
            maps.append(found)
    if not maps:
        raise BadExtractor(f"views are made from feature maps, and none leads to {layer!r}")
    shape = survey.shapes[survey.input.name]
    pixels = math.prod(shape[1:]) / survey.layout.channels
    areas = sorted({found.height * found.width for found in maps})
    chosen = [min(areas, key=lambda a: abs(math.log(a * s * s / pixels))) for s in STRIDES]
    picked = []
    for number, area in enumerate(chosen):
        stage = [found for found in maps if found.height * found.width == area]
        depth = chosen[: number + 1].count(area) / chosen.count(area)
        picked.append(stage[math.ceil(depth * len(stage)) - 1])
    return picked


def _trunk(survey: Survey, layer: str) -> list[str]:
    """The tensors that no shortcut passes by, from the first weights on the way to `layer`."""
    nodes = needed_for(image_nodes(survey.model, survey.input.name), [layer])
    last_read = {name: at for at, node in enumerate(nodes) for name in inputs_of(node)}
    trunk, reach, started = [], last_read[survey.input.name], False
    for at, node in enumerate(nodes):
        started |= node.op_type in WEIGHTED
        if started and reach <= at and len(node.output) == 1:
            trunk.append(node.output[0])
        reach = max(reach, *(last_read.get(name, at) for name in node.output if name))
    return trunk


def _as_map(survey: Survey, name: str, before: Map | None) -> Map | None:
    match survey.shapes.get(name, ()):
        case (survey.batch, tokens, channels) if before and channels == before.channels:
            if 0 <= tokens - before.height * before.width <= MOST_EXTRA_TOKENS:
                return before._replace(name=name, channels_last=True)
        case (survey.batch, a, b, c):
            try:
                axes = pooled_axes(survey, name)
            except BadExtractor:  # A cube: it is laid out as the map before it.
                axes = (1, 2) if before and before.channels_last else (2, 3)
            if axes:
                return Map(name, a, b, c, True) if axes == (1, 2) else Map(name, b, c, a, False)
    return None
