"""From a folder of images to a trained extractor's file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from ...errors import BadArgument, BadImage, StorageError
from ...inputs.folders import subfolders
from ...inputs.images import Framing, Images, clean_region, each_image
from ...inputs.numbers import share
from ...inputs.resizing import Size
from ...learner import PathLike
from ..exporting import Export
from .cassle import Cassle
from .images import decoded
from .loop import Progress, Run, fit, seeded
from .networks import exported, trained, untrained
from .supervised import Classifier, GlowClassifier

FEWEST_TO_ADAPT = 32


class Trained(NamedTuple):
    export: Export
    checkpoint: Path
    losses: list[float]  # of each epoch


def train_extractor(
    classes: PathLike | Mapping[str, Images],
    output: PathLike,
    *,
    architecture: str = "glow",
    size: int = 32,
    epochs: int = 100,
    region: Sequence[float] | None = None,
    seed: int = 0,
    bfloat16: bool = False,
    progress: Progress | None = None,
) -> Trained:
    """Train a small extractor on base classes: a folder of class folders, or images by label."""
    run = Run(_checkpoint_for(Path(output)), epochs, seed, bfloat16, progress)
    if not isinstance(classes, Mapping):
        classes = {folder.name: folder for folder in subfolders(Path(classes))}
    with seeded(seed):
        network, framing = untrained(architecture, size), Framing(clean_region(region))
        pixels, counts = decoded(map(each_image, classes.values()), network.preprocessing, framing)
        if len(counts := [count for count in counts if count]) < 2:
            raise BadImage(f"training takes the images of 2 classes or more, not {len(counts)}")
        objective = (GlowClassifier if architecture == "glow" else Classifier)(network, len(counts))
    losses = fit(objective, run, (pixels, torch.repeat_interleave(torch.tensor(counts))))
    return Trained(exported(network, Path(output), pixels), run.checkpoint, losses)


def adapt_extractor(
    source: PathLike,
    images: Images,
    output: PathLike,
    *,
    size: int | Size | None = None,
    epochs: int = 3,
    distillation: float = 1.0,
    learning_rate: float = 1.5e-4,
    region: Sequence[float] | None = None,
    seed: int = 0,
    bfloat16: bool = False,
    progress: Progress | None = None,
) -> Trained:
    """Adapt a preset, a timm network or an earlier run's checkpoint to unlabeled images.

    `distillation` weighs keeping what the source knew; 0 is plain fine-tuning.
    """
    run = Run(_checkpoint_for(Path(output)), epochs, seed, bfloat16, progress)
    if not isinstance(distillation, int | float) or not 0 <= distillation <= 100:
        raise BadArgument(f"distillation is a number from 0 to 100, not {distillation!r}")
    with seeded(seed):
        network = trained(source if isinstance(source, str) else Path(source), size)
        objective = Cassle(network, distillation, share(learning_rate, "the learning rate"))
    pixels, _ = decoded([each_image(images)], network.preprocessing, Framing(clean_region(region)))
    if len(pixels) < FEWEST_TO_ADAPT:
        raise BadImage(f"adapting takes at least {FEWEST_TO_ADAPT} images, not {len(pixels)}")
    losses = fit(objective, run, (pixels,))
    return Trained(exported(network, Path(output), pixels), run.checkpoint, losses)


def _checkpoint_for(output: Path) -> Path:
    """Refuses now what could otherwise only be refused after hours."""
    if output.suffix.lower() != ".onnx":
        raise BadArgument(f"an extractor's name ends in .onnx, and {str(output)!r} does not")
    if output.exists() and not output.with_suffix(".pt").exists():
        raise StorageError(f"{str(output)!r} already exists; choose another name")
    return output.with_suffix(".pt")
