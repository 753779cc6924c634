"""Where a model's bytes go."""

from dataclasses import asdict, dataclass
from typing import Any

from .extractors import Extractor
from .inputs.sizes import format_size
from .methods.head import Head
from .model.file_format import HEADER_BYTES, class_bytes, file_bytes, weights_bytes
from .model.state import Weights


@dataclass(frozen=True)
class ClassReport:
    label: str
    class_id: int
    images: int
    bytes: int  # its whole record: label, scales and all


@dataclass(frozen=True)
class MemoryReport:
    """Exact sizes. The header, the shared matrices and the classes add up to `file_bytes`."""

    file_bytes: int
    budget_bytes: int
    classes_left: int
    max_classes: int
    header_bytes: int
    shared_bytes: int
    class_bytes: int
    scale_bytes: int  # the part of the shared and class bytes that is quantizer scales
    extractor_bytes: int
    extractor_identity: str
    method: str
    feature_dim: int
    revision: int
    plan: dict[str, int]
    classes: list[ClassReport]

    @classmethod
    def of(cls, head: Head, extractor: Extractor) -> "MemoryReport":
        model = head.model
        classes = [ClassReport(r.label, r.id, r.images, class_bytes(r)) for r in model.classes]
        weights: list[Weights] = [model.shared, *(record.weights for record in model.classes)]
        return cls(
            file_bytes=file_bytes(model),
            budget_bytes=model.budget_bytes,
            classes_left=model.max_classes - len(classes),
            max_classes=model.max_classes,
            header_bytes=HEADER_BYTES,
            shared_bytes=weights_bytes(model.shared),
            class_bytes=sum(entry.bytes for entry in classes),
            scale_bytes=sum(matrix.scale_bytes for part in weights for matrix in part.matrices),
            extractor_bytes=extractor.file_bytes,
            extractor_identity=model.extractor_identity,
            method=model.method,
            feature_dim=model.dim,
            revision=model.revision,
            plan=model.plan._asdict(),
            classes=classes,
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> str:
        return (
            f"{len(self.classes)} of {self.max_classes} classes, "
            f"{format_size(self.file_bytes)} of {format_size(self.budget_bytes)}"
        )

    def __str__(self) -> str:
        plan = self.plan
        lines = [
            f"{len(self.classes)} of {self.max_classes} classes, {self.classes_left} left; "
            f"{self.method} on {self.feature_dim} features; revision {self.revision}",
            f"When full: shared rank {plan['shared_rank']} at {plan['shared_bits']} bits, "
            f"class rank {plan['class_rank']} at {plan['class_bits']} bits, "
            f"means at {plan['mean_bits']} bits",
            "",
            _row(
                "Model file",
                self.file_bytes,
                f"{self.file_bytes / self.budget_bytes:.0%} of budget",
            ),
            _row("  header", self.header_bytes),
            _row("  shared matrices", self.shared_bytes),
            _row("  classes", self.class_bytes),
            _row("  scales, within these", self.scale_bytes),
            _row("Budget", self.budget_bytes, "the file never grows past it"),
            _row(
                "Extractor",
                self.extractor_bytes,
                f"id {self.extractor_identity[:8]}, counted apart",
            ),
        ]
        if self.classes:
            lines += ["", f"{'id':>6} {'images':>8} {'bytes':>9}  label"]
            lines += [
                f"{c.class_id:>6} {c.images:>8} {c.bytes:>9,}  {c.label}" for c in self.classes
            ]
        return "\n".join(lines)


def _row(name: str, size_bytes: int, note: str = "") -> str:
    return f"{name:<24}{size_bytes:>12,} B {format_size(size_bytes):>11}  {note}".rstrip()
