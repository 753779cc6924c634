"""A model as an immutable value: a change makes a new one, so readers never see half of it."""

import math
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import BadArgument, Conflict, UnknownLabel
from ..inputs.resizing import Region
from ..quantization import Quantized
from .history import Ids, Lineage, Taught

RECENT_LESSONS = 16
SHARPNESS_STEPS = 24
MAX_LOSS = 60_000.0  # within a 16-bit float
FIRST_VIEW_ROWS = 3  # When a class has few rows, they gain most in the first view.
MAX_CLASSES = 65_535
MAX_ID = 2**32 - 2
NO_CLASS = MAX_ID + 1  # in a recent lesson: it was a change of another kind
MAX_BUDGET_BYTES = 2**30
MAX_LABEL_BYTES = 64

# Line breaks, escape codes and direction overrides would let a label rewrite a terminal or a log.
_FORBIDDEN_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_FORBIDDEN_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}

T = TypeVar("T")


def as_stored(numbers: Iterable[float], kind: type = np.float32) -> tuple[float, ...]:
    """Rounded as the file rounds them, so that a reopened model answers exactly as before."""
    return tuple(float(kind(number)) for number in numbers)


class Plan(NamedTuple):
    """The ranks and bit widths at which `max_classes` classes fit the budget."""

    shared_rank: int
    shared_bits: int
    class_rank: int
    class_bits: int
    mean_bits: int
    views: int = 1  # how many of the extractor's views there is room for, from the first

    def of_views(self, widths: Sequence[int]) -> list[tuple[int, "Plan"]]:
        """The width and plan of each view in use. The ranks above are those of the first."""

        def narrower(width: int) -> Plan:
            share = min(math.sqrt(width / widths[0]), 1)
            ranks = self.shared_rank, max(self.class_rank - FIRST_VIEW_ROWS, 0)
            shared, own = (min(math.ceil(rank * share), width) for rank in ranks)
            return self._replace(shared_rank=shared, class_rank=own)

        return [(widths[0], self), *((w, narrower(w)) for w in widths[1 : self.views])]


@dataclass(frozen=True)
class Weights:
    """Parameters whose meaning is the method's business."""

    matrices: tuple[Quantized, ...] = ()
    numbers: tuple[float, ...] = ()
    flags: int = 0
    _decoded: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "numbers", as_stored(self.numbers))

    def decoded(self, decode: Callable[..., T], *context: object) -> T:
        """`decode(self, *context)`, kept until it is asked for in another context.

        Revisions of a model share the weights that did not change, and so decode them once.
        """
        kept: tuple[object, T] | None = self._decoded.get(decode)
        if kept is None or kept[0] != context:
            kept = self._decoded[decode] = context, decode(self, *context)
        return kept[1]


class _Halves:
    """A dataclass whose numbers are stored as 16-bit floats."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            many = isinstance(value, tuple)
            halves = as_stored(value if many else [value], np.float16)
            object.__setattr__(self, name, halves if many else halves[0])


@dataclass(frozen=True)
class DistanceStats(_Halves):
    """The logarithm of the distance from a class to its unseen images."""

    mean: float
    deviation: float


@dataclass(frozen=True)
class Calibration(_Halves):
    """What all lessons together, and then field images, have shown of novelty and confidence."""

    images: float = 0.0  # the weight of the held-out images behind the next two
    log_span_scale: float = 0.0
    spread: float = 1.0
    # From `Learner.calibrate`. A zero sharpness or span weight means that it was not set.
    field_shift: float = 0.0
    field_spread: float = 1.0
    field_sharpness: float = 0.0
    field_span_weight: float = 0.0
    sharpness_losses: tuple[float, ...] = (0.0,) * SHARPNESS_STEPS


@dataclass(frozen=True)
class ClassRecord:
    id: int
    label: str
    images: int = 0
    last_lesson: int = 0  # a digest
    distances: tuple[DistanceStats, ...] = ()  # this and the weights: one for each view in use
    weights: tuple[Weights, ...] = ()
    lessons: Lineage | None = None  # None if the last lesson is the only one

    @property
    def lineage(self) -> Lineage:
        return self.lessons or Lineage((Taught(self.last_lesson, self.images, self.images),))

    def joined(self, other: "ClassRecord", new: Iterable[Taught] | None = None) -> "ClassRecord":
        """With the other's lessons too. Behind a horizon, the larger part must hold the smaller."""
        ours, theirs = self.lineage, other.lineage
        ours, theirs = ours.after(theirs.horizon), theirs.after(ours.horizon)
        behind = max(self.images - ours.images, other.images - theirs.images)
        new = self.lineage.lacking(theirs) if new is None else new
        lineage = Lineage((*ours.lessons, *new), ours.horizon)
        return replace(self, images=behind + lineage.images, lessons=lineage)


@dataclass(frozen=True)
class Model:
    method: str
    views: tuple[int, ...]  # the widths of the extractor's views
    extractor_identity: str
    takes_images: bool
    region: Region
    budget_bytes: int
    max_classes: int
    plan: Plan
    revision: int = 0
    next_id: int = 0
    id_range: range | None = None  # for the classes that are first taught here
    retired_ids: Ids = field(default_factory=Ids)  # never given to another class
    forgotten: tuple[int, ...] = ()  # marks of the lessons of forgotten classes, oldest first
    root: bool = True  # whether features get a square root; the first lesson decides
    recent_lessons: tuple[tuple[int, int], ...] = ()  # class id and digest, oldest first
    calibration: Calibration = Calibration()
    shared: tuple[Weights, ...] = ()  # for each view in use; none until there is a class
    classes: tuple[ClassRecord, ...] = ()
    # By how much its file is larger than it would be now, until a change writes it anew.
    older_format_bytes: int = field(default=0, compare=False)

    @property
    def dim(self) -> int:
        return sum(self.views)

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the views in use."""
        return self.views[: self.plan.views]

    @property
    def weights(self) -> list[Weights]:
        """All of them."""
        return [*self.shared, *(part for record in self.classes for part in record.weights)]

    @property
    def source(self) -> tuple[object, ...]:
        """Models can exchange lessons or classes only if this is the same."""
        return self.method, self.extractor_identity, self.views, self.region

    @property
    def labels(self) -> list[str]:
        return [record.label for record in self.classes]

    def find(self, label: str) -> ClassRecord | None:
        return next((record for record in self.classes if record.label == label), None)

    def get(self, label: str) -> ClassRecord:
        if (record := self.find(label)) is None:
            known = ", ".join(map(repr, self.labels[:20])) + ", ..." * (len(self.classes) > 20)
            raise UnknownLabel(f"no class is labelled {label!r}; the model has {known or 'none'}")
        return record

    def with_id(self, class_id: int | None) -> ClassRecord | None:
        return next((record for record in self.classes if record.id == class_id), None)

    def rivals_of(self, record: ClassRecord) -> tuple[ClassRecord, ...]:
        return tuple(other for other in self.classes if other.id != record.id)

    @property
    def free_id(self) -> int:
        """One more than the highest that was ever used, in the range if there is one."""
        if not (span := self.id_range):
            return self.next_id
        runs = (self.retired_ids | Ids.of(record.id for record in self.classes)).runs
        return max([span.start, *(run.stop for run in runs if run.start < span.stop)])

    def new_id(self) -> int:
        if (class_id := self.free_id) not in (self.id_range or range(MAX_ID + 1)):
            raise Conflict(
                "the highest class id has been used; give a free one as class_id, "
                "or set another range of ids"
            )
        return class_id

    def retiring(self, ids: Ids) -> "Model":
        next_id = max([self.next_id, *(run.stop for run in ids.runs)])
        return replace(self, retired_ids=self.retired_ids | ids, next_id=next_id)

    def without(self, record: ClassRecord) -> "Model":
        """Take a class out and retire its id."""
        model = self.without_lessons([record.id]).retiring(Ids.of([record.id]))
        return replace(model, classes=self.rivals_of(record))

    def has_lesson(self, class_id: int, digest: int) -> bool:
        """Whether the class remembers it, or it was one of the model's recent ones."""
        if (class_id, digest) in self.recent_lessons:
            return True
        record = self.with_id(class_id)
        return record is not None and (
            record.last_lesson == digest
            or any(each.labelled and each.digest == digest for each in record.lineage.lessons)
        )

    def with_lesson(self, class_id: int, digest: int) -> "Model":
        recent = (*self.recent_lessons, (class_id, digest))
        return replace(self, recent_lessons=recent[-RECENT_LESSONS:])

    def without_lessons(self, class_ids: Container[int]) -> "Model":
        recent = tuple(pair for pair in self.recent_lessons if pair[0] not in class_ids)
        return replace(self, recent_lessons=recent)

    def with_class(self, record: ClassRecord) -> "Model":
        """Put a record in the place of the one with its id, or at the end."""
        classes = {old.id: old for old in self.classes} | {record.id: record}
        next_id = max(self.next_id, record.id + 1)
        return replace(self, classes=tuple(classes.values()), next_id=next_id)


def clean_label(label: object) -> str:
    """The label in composed Unicode, so that "é" is one label however it was typed."""
    if not isinstance(label, str):
        raise BadArgument(f"a label is a string, not {type(label).__name__}: {label!r:.80}")
    text = str(label)
    # Composing takes quadratic time, and cannot make a longer text fit.
    if len(text) <= 4 * MAX_LABEL_BYTES:
        text = unicodedata.normalize("NFC", text)
    if (size := len(text.encode(errors="replace"))) > MAX_LABEL_BYTES:
        raise BadArgument(
            f"the label {text[:MAX_LABEL_BYTES]!r}... takes {size} bytes of UTF-8; "
            f"the limit is {MAX_LABEL_BYTES}"
        )
    if all(c.isspace() or unicodedata.category(c) == "Cf" for c in text):
        raise BadArgument("a label cannot be blank")
    for character in text:
        if (
            unicodedata.category(character) in _FORBIDDEN_CATEGORIES
            or unicodedata.bidirectional(character) in _FORBIDDEN_DIRECTIONS
        ):
            raise BadArgument(f"the label {text!r} holds {character!r}, which is not printable")
    return text


def clean_labels(labels: Iterable[str]) -> list[str]:
    """Each label once. A string alone is one label, not its letters."""
    single = isinstance(labels, str) or not isinstance(labels, Iterable)
    return list(dict.fromkeys(map(clean_label, [labels] if single else labels)))
