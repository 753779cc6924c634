"""A training run on disk: enough to go on with it, and to start another from its network."""

import io
from pathlib import Path
from typing import Any, TypedDict

import torch

from ...errors import BadExtractor
from ...storage.durable import real_path, writing

FORMAT = 1


class Description(TypedDict):
    """Runs that agree in all of these are the same run."""

    architecture: str
    preprocessing: dict[str, Any]
    objective: str
    settings: dict[str, object]  # the objective's own
    images: str  # a digest
    epochs: int
    seed: int


class Checkpoint(TypedDict):
    format: int
    description: Description
    losses: list[float]  # of each finished epoch
    objective: dict[str, Any]  # weights; the extractor's own are under "module."
    optimizer: dict[str, Any]


def save(path: Path, checkpoint: Checkpoint) -> None:
    data = io.BytesIO()
    torch.save(checkpoint, data)
    with writing(real_path(path)) as folder:
        folder.write(real_path(path), data.getvalue())


def load(path: Path) -> Checkpoint:
    try:
        checkpoint: Checkpoint = torch.load(path, "cpu", weights_only=True)
        written_as = checkpoint["format"]
    except Exception as error:  # torch passes on whatever the unpickler or the zip reader raises.
        reason = getattr(error, "strerror", None) or "it is damaged, or was not written by edge-cl"
        raise BadExtractor(f"cannot read the checkpoint {str(path)!r}: {reason}") from error
    if written_as != FORMAT:
        raise BadExtractor(f"{str(path)!r} was written by a later release of edge-cl")
    return checkpoint
