"""The learning methods. They differ in the flow alone."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import BadArgument
from ..extractors import Extractor
from ..inputs.numbers import whole_number
from ..inputs.resizing import Region
from ..inputs.sizes import parse_size
from ..model.history import Taught
from ..model.limits import choose_plan
from ..model.state import MAX_BUDGET_BYTES, MAX_CLASSES, Model, Plan
from .coupling import FACTORIZED, INDEPENDENT
from .residual import RESIDUAL

METHODS = {
    "residual": RESIDUAL,
    "factorized_coupling": FACTORIZED,
    "independent_coupling": INDEPENDENT,
}
SIZINGS = {name: method.sizing for name, method in METHODS.items()}  # all that storage needs


def plan_for(
    method: str, views: Sequence[int], budget: int | str, max_classes: int
) -> tuple[int, int, Plan]:
    """The checked budget in bytes and class count, and the plan for them."""
    if method not in METHODS:
        raise BadArgument(f"method is one of {', '.join(METHODS)}, not {method!r}")
    budget_bytes = whole_number(parse_size(budget), "the budget in bytes", 0, MAX_BUDGET_BYTES)
    max_classes = whole_number(max_classes, "max_classes", 1, MAX_CLASSES)
    return (
        budget_bytes,
        max_classes,
        choose_plan(SIZINGS[method], views, max_classes, budget_bytes),
    )


def new_model(
    method: str, extractor: Extractor, region: Region, budget: int | str, max_classes: int
) -> Model:
    views = tuple(extractor.views.values())
    sizes = plan_for(method, views, budget, max_classes)
    return Model(method, views, extractor.identity, extractor.takes_images, region, *sizes)


def with_lineage(before: Model, after: Model, digest: int) -> Model:
    """Note a lesson in each class that it has added to. The two have the same classes."""
    mean_of = METHODS[after.method].mean_of
    for old, new in zip(before.classes, after.classes, strict=True):
        if mean_of and (old.images, old.weights) != (new.images, new.weights):
            (count, mean), (new_count, new_mean) = mean_of(before, old), mean_of(after, new)
            images = new.images - old.images
            size = images or max(round(new_count - count), 1)
            lesson = Taught(digest, size, new.images, labelled=images > 0)
            lesson = lesson.shifted((new_mean - mean) * (new_count / size))
            lineage = old.lineage._replace(lessons=(*old.lineage.lessons, lesson))
            after = after.with_class(replace(new, lessons=lineage.after(lineage.horizon)))
    return after
