"""An 8-bit preset, quantized on a user's own images, and what that loses."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from ..errors import BadImage
from ..extractors import Extractor
from ..flows.features import prepare
from ..inputs.images import Framing, to_pixels
from ..inputs.resizing import Resizer
from ..learner import Learner
from .activity import expected_activity, measured_activity
from .checking import loaded
from .floating import float_model
from .integer import integer_model
from .presets import PRESETS, preset_backbone, serialized

FEWEST_IMAGES, MOST_IMAGES = 10, 1000


@dataclass(frozen=True)
class Fidelity:
    """Of one form of the network, on images that calibration did not see."""

    error: float  # squared, from the float network's features, as a share of their variance
    accuracy: float | None  # if the images lie in class folders


def calibrate(files: Sequence[Path], preset: str) -> tuple[bytes, dict[str, Fidelity]]:
    """An ONNX file calibrated on half of the images, and how three forms do on the other half."""
    if len(files) < FEWEST_IMAGES:
        raise BadImage(f"calibration needs at least {FEWEST_IMAGES} images, not {len(files)}")
    files = files[:: -(-len(files) // MOST_IMAGES)]
    backbone, seen, unseen = preset_backbone(preset), files[::2], files[1::2]
    resizer = Resizer(backbone.side, backbone.side, PRESETS[preset].resample)
    activity = measured_activity(backbone, (to_pixels(file, resizer, Framing()) for file in seen))
    forms = {
        "float": serialized(float_model(backbone), preset),
        "preset": serialized(integer_model(backbone, expected_activity(backbone)), preset),
        "calibrated": serialized(integer_model(backbone, activity), preset),
    }
    features, report = {}, {}
    for name, data in forms.items():
        with loaded(onnx.load_from_string(data)) as extractor:
            features[name] = prepare(extractor.embed(unseen), root=not backbone.view_layers)
            variance = max(float(features["float"].var(axis=0).sum()), 1e-12)
            error = float(np.square(features[name] - features["float"]).sum(axis=1).mean())
            report[name] = Fidelity(error / variance, _accuracy(extractor, seen, unseen))
    return forms["calibrated"], report


def _accuracy(extractor: Extractor, seen: Sequence[Path], unseen: Sequence[Path]) -> float | None:
    folders = list(dict.fromkeys(file.parent for file in seen))
    if len(folders) < 2:
        return None
    learner = Learner.create(None, extractor, budget="16MiB", max_classes=len(folders))
    for number, folder in enumerate(folders):
        learner.learn_class([file for file in seen if file.parent == folder], str(number))
    guesses = (folders[int(answer.nearest)] for answer in learner.predict_many(unseen))
    return float(np.mean([a == file.parent for a, file in zip(guesses, unseen, strict=True)]))
