"""A model as an immutable value: a change makes a new one, so readers never see half of it."""

import math
import unicodedata
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import BadArgument, Conflict, UnknownLabel
from ..inputs.resizing import Region
from ..quantization import Quantized

RECENT_LESSONS = 16
RETIRED_IDS = 16
SHARPNESS_STEPS = 24
MAX_CLASSES = 65_535
MAX_ID = 2**32 - 2
NO_CLASS = MAX_ID + 1  # in a recent lesson: it was a change of another kind
MAX_BUDGET_BYTES = 2**30
MAX_LABEL_BYTES = 64

# Line breaks, escape codes and direction overrides would let a label rewrite a terminal or a log.
_FORBIDDEN_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_FORBIDDEN_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}

T = TypeVar("T")


def as_stored(numbers: Iterable[float]) -> tuple[float, ...]:
    """Rounded as the file rounds them, so that a reopened model answers exactly as before."""
    return tuple(float(np.float32(number)) for number in numbers)


class Plan(NamedTuple):
    """The ranks and bit widths at which `max_classes` classes fit the budget."""

    shared_rank: int
    shared_bits: int
    class_rank: int
    class_bits: int
    mean_bits: int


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


@dataclass(frozen=True)
class DistanceStats:
    """How far unseen images of a class lie from it."""

    log_mean: float = 0.0
    deviation: float = 1.0  # as a share of the mean

    @property
    def mean(self) -> float:
        return math.exp(self.log_mean)

    def __post_init__(self) -> None:
        for name in ("log_mean", "deviation"):
            object.__setattr__(self, name, float(np.float16(getattr(self, name))))


@dataclass(frozen=True)
class ClassRecord:
    id: int
    label: str
    images: int = 0
    last_lesson: int = 0  # a digest
    distances: DistanceStats = DistanceStats()
    weights: Weights = Weights()


@dataclass(frozen=True)
class Model:
    method: str
    dim: int
    extractor_identity: str
    takes_images: bool
    region: Region
    budget_bytes: int
    max_classes: int
    plan: Plan
    revision: int = 0
    next_id: int = 0
    retired_ids: tuple[int, ...] = ()  # the highest ids of forgotten classes, lowest first
    root: bool = True  # whether features get a square root; the first lesson decides
    recent_lessons: tuple[tuple[int, int], ...] = ()  # class id and digest, oldest first
    calibration: tuple[float, ...] = (0.0,) * SHARPNESS_STEPS
    shared: Weights = Weights()
    classes: tuple[ClassRecord, ...] = ()

    @property
    def source(self) -> tuple[object, ...]:
        """Models can exchange lessons or classes only if this is the same."""
        return self.method, self.extractor_identity, self.dim, self.region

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

    def new_id(self) -> int:
        if self.next_id > MAX_ID:
            raise Conflict("the highest class id has been used; give a free one as class_id")
        return self.next_id

    def is_retired(self, class_id: int) -> bool:
        """For an id not in use. Once the list is full, every id below it counts too."""
        full = len(self.retired_ids) == RETIRED_IDS
        return class_id in self.retired_ids or (full and class_id < self.retired_ids[0])

    def without(self, record: ClassRecord) -> "Model":
        """Take a class out and retire its id."""
        return replace(
            self.without_lessons([record.id]),
            classes=self.rivals_of(record),
            retired_ids=tuple(sorted({*self.retired_ids, record.id}))[-RETIRED_IDS:],
        )

    def has_lesson(self, class_id: int, digest: int) -> bool:
        """Whether it was the class's last lesson, or one of the model's recent ones."""
        record, recent = self.with_id(class_id), (class_id, digest) in self.recent_lessons
        return recent or (record is not None and record.last_lesson == digest)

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
