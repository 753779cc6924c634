"""Teaching and scoring a model at every budget, from one pass over the images."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ..decision import DEFAULT_ACCEPT_RATE
from ..errors import BadImage
from ..lesson import Request, teach
from ..methods import METHODS, SIZINGS, new_model
from ..methods.collector import Collector
from ..prediction import Predictor
from ..storage.store import Store
from .budgets import NEGLIGIBLE, Comparison
from .samples import Labelled, Reader
from .tally import Answer, Tally

HELD_OUT_SHARE = 0.25


Files = Mapping[str, Sequence[Path]]


def split(folders: Files) -> tuple[Files, Files]:
    """Hold out the last images of each class: neighbouring frames would give each other away."""
    teaching, held_out = {}, {}
    for label, files in folders.items():
        if len(files) < 2:
            raise BadImage(f"{label!r} has one image; it needs one to teach and one to test")
        kept = int(len(files) * (1 - HELD_OUT_SHARE))
        teaching[label], held_out[label] = files[:kept], files[kept:]
    return teaching, held_out


def measure(comparison: Comparison, reader: Reader, teaching: Labelled, test: Labelled) -> None:
    """Fill in the accuracy at each budget that fits, as `learn` and `evaluate` would find it."""
    options = [option for option in comparison.budgets if option.plan]
    if not options:
        return
    empty = partial(new_model, comparison.method, reader.extractor, reader.framing.region)
    stores = [Store(empty(o.budget_bytes, comparison.max_classes), None, SIZINGS) for o in options]
    _teach(stores, reader, teaching)

    trials = [(Predictor(store.model, DEFAULT_ACCEPT_RATE), Tally()) for store in stores]
    for label, images in test.items():
        for sample in reader.read(label, images):
            for predictor, tally in trials:
                tally.add(Answer.of(predictor, label, sample))
    _, tally = trials[-1]
    if not tally.taught_images:
        raise reader.failure("no readable test image is of a taught class; do the labels match?")
    comparison.record({predictor.model.budget_bytes: tally for predictor, tally in trials})
    comparison.unreadable = reader.unreadable
    low, high = tally.correct_interval or (0, 1)
    if (doubt := (high - low) / 2) > 2 * NEGLIGIBLE:
        comparison.warnings.append(
            f"with {tally.taught_images} test images each rate is uncertain by about "
            f"{100 * doubt:.0f} points, so small differences between budgets are chance"
        )
    if len(teaching) < comparison.max_classes:
        comparison.warnings.append(
            f"measured with {len(teaching)} of {comparison.max_classes} classes; a full model has "
            "fewer bytes for each and more to tell apart, so expect less of it"
        )


def _teach(stores: Sequence[Store], reader: Reader, teaching: Labelled) -> None:
    """A training set depends only on the views in use, so models with the same share one."""
    for label, images in teaching.items():
        collectors = {
            model.widths: Collector(model, reader.extractor, METHODS[model.method].sample_size)
            for model in (store.model for store in stores)
        }
        for sample in reader.read(label, images):
            for collector in collectors.values():
                collector.add(sample.embedded)
        if not collectors[stores[0].model.widths].images:
            raise reader.failure(f"{label!r} has no readable image to teach from")
        data = {widths: collector.training_set() for widths, collector in collectors.items()}
        request = Request.checked(label, None, "error", None)
        for store in stores:
            store.commit(partial(teach, request, data[store.model.widths]))
