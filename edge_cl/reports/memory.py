"""Where a model's bytes go."""

from dataclasses import asdict, dataclass
from typing import Any

from ..extractors import Extractor
from ..inputs.sizes import format_size
from ..methods import METHODS
from ..model.file_format import class_bytes, file_bytes, header_bytes, weights_bytes
from ..model.state import Model
from .ram import Ram, estimate_ram, measure_ram


@dataclass(frozen=True)
class ClassReport:
    label: str
    class_id: int
    images: int
    bytes: int  # its whole record: label, scales and all


@dataclass(frozen=True)
class MemoryReport:
    """Flash figures are exact. The header, shared matrices and classes add up to `file_bytes`."""

    file_bytes: int
    budget_bytes: int
    classes_left: int
    max_classes: int
    header_bytes: int
    shared_bytes: int
    class_bytes: int
    scale_bytes: int  # the part of the shared and class bytes that is quantizer scales
    extractor_bytes: int
    save_copy_bytes: int  # a save writes the whole file beside the old one, then swaps them
    flash_bytes: int  # the file, that copy and the extractor
    full_file_bytes: int  # the most that the file can ever take, so the most that a lesson writes
    full_flash_bytes: int
    ram: Ram
    extractor_identity: str
    method: str
    feature_dim: int
    views: int  # of the extractor; the plan says how many of them there is room for
    revision: int
    plan: dict[str, int]
    classes: list[ClassReport]

    @classmethod
    def of(cls, model: Model, extractor: Extractor, measure: bool = False) -> "MemoryReport":
        classes = [ClassReport(r.label, r.id, r.images, class_bytes(r)) for r in model.classes]
        size = file_bytes(model) + model.older_format_bytes
        full_size = max(METHODS[model.method].sizing.max_file_bytes(model), size)
        return cls(
            file_bytes=size,
            budget_bytes=model.budget_bytes,
            classes_left=model.max_classes - len(classes),
            max_classes=model.max_classes,
            header_bytes=header_bytes(model) + model.older_format_bytes,
            shared_bytes=weights_bytes(model.shared),
            class_bytes=sum(entry.bytes for entry in classes),
            scale_bytes=sum(m.scale_bytes for part in model.weights for m in part.matrices),
            extractor_bytes=extractor.file_bytes,
            save_copy_bytes=size,
            flash_bytes=2 * size + extractor.file_bytes,
            full_file_bytes=full_size,
            full_flash_bytes=2 * full_size + extractor.file_bytes,
            ram=(measure_ram if measure else estimate_ram)(model, extractor),
            extractor_identity=model.extractor_identity,
            method=model.method,
            feature_dim=model.dim,
            views=len(model.views),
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
        plan, ram = self.plan, self.ram
        lines = [
            f"{len(self.classes)} of {self.max_classes} classes, {self.classes_left} left; "
            f"{self.method} on {self.feature_dim} features; revision {self.revision}",
            f"When full: shared rank {plan['shared_rank']} at {plan['shared_bits']} bits, "
            f"class rank {plan['class_rank']} at {plan['class_bits']} bits, "
            f"means at {plan['mean_bits']} bits",
            *[
                f"Only {plan['views']} of the extractor's {self.views} views fit this budget; "
                "a new model with more bytes or fewer classes would use all"
            ]
            * (self.method == "residual" and plan["views"] < self.views),
            f"Budget {self.budget_bytes:,} B ({format_size(self.budget_bytes)}), "
            f"{self.file_bytes / self.budget_bytes:.0%} used; "
            f"extractor {self.extractor_identity[:8]}",
            "",
            _row("Flash, in bytes", "now", "when full"),
            _row("  model file", self.file_bytes, self.full_file_bytes),
            _row("    header", self.header_bytes),
            _row("    shared matrices", self.shared_bytes),
            _row("    classes", self.class_bytes),
            _row("    scales, within these", self.scale_bytes),
            _row(
                "  its copy, which each lesson writes", self.save_copy_bytes, self.full_file_bytes
            ),
            _row("  extractor", self.extractor_bytes, self.extractor_bytes),
            _row("  total", self.flash_bytes, self.full_flash_bytes),
            "",
            _row("RAM", ram.source, "estimated"),
            _row("  Python and libraries", _mebibytes(ram.runtime_bytes)),
            _row("  extractor", _mebibytes(ram.extractor_bytes)),
            _row("  model", _mebibytes(ram.model_bytes)),
            _row(
                "  peak while predicting",
                *map(_mebibytes, (ram.predict_peak_bytes, ram.full_predict_peak_bytes)),
            ),
            _row(
                "  peak while learning",
                *map(_mebibytes, (ram.learn_peak_bytes, ram.full_learn_peak_bytes)),
            ),
        ]
        if self.classes:
            lines += ["", f"{'id':>6} {'images':>8} {'bytes':>9}  label"]
            lines += [
                f"{c.class_id:>6} {c.images:>8} {c.bytes:>9,}  {c.label}" for c in self.classes
            ]
        return "\n".join(lines)


def _row(name: str, *cells: int | str) -> str:
    texts = (f"{cell:,}" if isinstance(cell, int) else cell for cell in cells)
    return f"{name:<37}" + "".join(f"{text:>13}" for text in texts)


def _mebibytes(size_bytes: int) -> str:
    return f"{size_bytes / 2**20:.1f} MiB"
