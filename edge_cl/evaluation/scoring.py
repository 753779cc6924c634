"""Scoring a model on labelled images."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..arrays import Array
from ..errors import BadArgument
from ..learner import Learner
from ..methods.collector import Digest, Reservoir
from ..model.state import Model, clean_label
from .curve import AcceptanceCurve
from .diagnosis import Finding, Judge, Rejected, diagnose
from .samples import Labelled, OnImage, Reader, Sample, Unreadable
from .tally import Answer, Outcome, Tally

CONFUSED_PAIRS = 10
WORST_KEPT = 12
MAP_POINTS = 2000
DIAGNOSED = 30  # rejected images; each costs up to ten runs of the extractor


class Confusion(NamedTuple):
    folder: str
    nearest: str
    images: int
    accepted: int  # of these images; the others were rejected


class Example(NamedTuple):
    answer: Answer
    values: Array  # its pixels or its features


@dataclass
class Evaluation:
    """Every answer is kept, but only a bounded number of images and feature vectors."""

    model: Model
    threshold: float  # the highest novelty that is accepted
    answers: list[Answer] = field(default_factory=list)
    total: Tally = field(default_factory=Tally)
    folders: dict[str, Tally] = field(default_factory=dict)
    unreadable: list[Unreadable] = field(default_factory=list)
    learned_from: list[str] = field(default_factory=list)  # folders that were a lesson
    worst: dict[Outcome, list[Example]] = field(default_factory=lambda: defaultdict(list))
    points: Reservoir[Example] = field(default_factory=lambda: Reservoir(MAP_POINTS))
    rejected: Reservoir[Rejected] = field(default_factory=lambda: Reservoir(DIAGNOSED))
    rejection_causes: list[Finding] = field(default_factory=list)

    def add(self, answer: Answer, sample: Sample) -> None:
        self.answers.append(answer)
        self.total.add(answer)
        self.folders[answer.folder].add(answer)
        self.points.offer(Example(answer, sample.embedded.features))
        if answer.outcome == Outcome.MISSED:
            self.rejected.offer(Rejected(sample.embedded.source, answer.novelty))
        worst = self.worst[answer.outcome]
        insort(worst, Example(answer, sample.embedded.source), key=_worst_first)
        del worst[WORST_KEPT:]

    @property
    def curve(self) -> AcceptanceCurve:
        return AcceptanceCurve(self.answers, self.model.labels, self.threshold)

    @property
    def untested(self) -> list[str]:
        """The model's classes that had no image."""
        tested = {label for label, tally in self.folders.items() if tally.images}
        return [label for label in self.model.labels if label not in tested]

    @property
    def worst_class_accuracy(self) -> float | None:
        """None unless every class was tested."""
        if self.untested:
            return None
        return min(self.folders[label].accuracy or 0.0 for label in self.model.labels)

    @property
    def confused(self) -> list[Confusion]:
        """Most frequent first. Untaught images count only when they were accepted."""
        mistakes = [
            answer
            for answer in self.answers
            if answer.nearest != answer.folder and answer.outcome != Outcome.UNTAUGHT_REJECTED
        ]
        pairs = Counter((answer.folder, answer.nearest) for answer in mistakes)
        return [
            Confusion(folder, nearest, images, self.folders[folder].labels[nearest])
            for (folder, nearest), images in pairs.most_common(CONFUSED_PAIRS)
        ]

    @property
    def warnings(self) -> list[str]:
        notes = {
            "these classes were not tested": self.untested,
            "the model learned from these very images, which flatters it": self.learned_from,
        }
        listed = [f"{text}: {_short_list(labels)}" for text, labels in notes.items() if labels]
        return [*map(str, self.rejection_causes), *listed]

    def rows(self) -> list[dict[str, Any]]:
        """One a folder: the classes from the least accurate up, then the untaught."""
        ids = {record.label: record.id for record in self.model.classes}
        unreadable = Counter(entry.folder for entry in self.unreadable)
        rows = [
            {"label": label, "class_id": ids.get(label), "unreadable": unreadable[label]}
            | tally.to_dict()
            | {"answers": {answer: count for answer, count in tally.labels.items() if answer}}
            | {"rejected": tally.labels[None]}
            for label, tally in self.folders.items()
        ]
        return sorted(rows, key=lambda row: (row["class_id"] is None, row["accuracy"] or 0))

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.total.to_dict(),
            "revision": self.model.revision,
            "worst_class_accuracy": self.worst_class_accuracy,
            "curve": [setting._asdict() for setting in self.curve.usual()],
            "classes": self.rows(),
            "confused": [pair._asdict() for pair in self.confused],
            "rejection_causes": [finding._asdict() for finding in self.rejection_causes],
            "untested": self.untested,
            "unreadable": [entry._asdict() for entry in self.unreadable],
            "warnings": self.warnings,
        }


def evaluate(learner: Learner, images: Labelled, on_image: OnImage | None = None) -> Evaluation:
    """Score images, or feature vectors, by their true label. Labels never taught are unknown."""
    if not isinstance(images, Mapping):
        raise BadArgument('give the images by their true label, as {"bolt": "test/bolt"}')
    predictor = learner.predictor()
    reader = Reader(learner.extractor, learner.framing, on_image)
    result = Evaluation(predictor.model, predictor.rule.threshold, unreadable=reader.unreadable)
    for name, members in images.items():
        label, digest = clean_label(name), Digest()
        result.folders.setdefault(label, Tally())
        for sample in reader.read(label, members):
            result.add(Answer.of(predictor, label, sample), sample)
            digest.add(sample.embedded)
        record = result.model.find(label)
        if record and result.model.has_lesson(record.id, digest.value):
            result.learned_from.append(label)
    if not result.answers:
        raise reader.failure("there is no readable image to score")

    def novelty(pixels: Array) -> float:  # These are RGB, and cropped already.
        return predictor(learner.extractor.embed_one(pixels).features).novelty

    if learner.extractor.takes_images:
        result.rejection_causes = diagnose(result.rejected.items, Judge(novelty, result.threshold))
    return result


def _worst_first(example: Example) -> float:
    """A rejection is worse the stranger the image seemed; an acceptance, the more familiar."""
    return -example.answer.novelty if example.answer.label is None else example.answer.novelty


def _short_list(labels: list[str], most: int = 5) -> str:
    more = f" and {len(labels) - most} more" if len(labels) > most else ""
    return ", ".join(map(repr, labels[:most])) + more
