"""A lesson whose images go into the record."""

import io
import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

from ..extractors import Extractor
from ..inputs.folders import FORMATS
from ..inputs.images import (
    ENCODED_TYPES,
    WHOLE_FRAME,
    Framing,
    ImageLike,
    Images,
    whole_picture,
)
from ..inputs.resizing import Region
from ..lesson import Lesson, LessonResult, Progress, Request
from ..storage.durable import real_path
from ..storage.store import Store
from .folder import Batch, Record

SPARE_BYTES = 2**20


class RecordedLesson(Lesson):
    def __init__(
        self, store: Store, extractor: Extractor, framing: Framing, request: Request, record: Record
    ) -> None:
        super().__init__(store, extractor, framing, request)
        self._record, self._batch = record, Batch(request.label, request.if_exists == "replace")
        self._not_kept = ""

    def add(self, image: ImageLike, *, region: Sequence[float] | None = None) -> None:
        super().add(image, region=region)
        self._keep(self.images - 1, image, region)

    def extend(
        self,
        images: Images,
        progress: Progress | None = None,
        *,
        region: Sequence[float] | None = None,
    ) -> None:
        def kept(numbers: Iterator[int]) -> Iterator[Any]:
            for image in self._extractor.each(images):
                self._keep(next(numbers), image, region)
                yield image

        numbers = count(self.images)
        try:
            super().extend(kept(numbers), progress, region=region)
        except BaseException:
            if self._collector:  # Images are read ahead of those that the lesson has taken.
                self._batch.drop(range(self.images, next(numbers)))
            raise

    def commit(self) -> LessonResult:
        batch = self._batch
        with self._record.committing(batch):
            result = super().commit()
        batch.drop(result.left_out)
        notes = [batch.trouble]
        if (
            missing := result.images - len(result.left_out) - len(batch.files)
        ) and not result.repeated:
            notes.append(f"{missing} images were learned but not kept: {self._not_kept}")
        if batch.displaced:
            notes.append(f"{batch.displaced} older images left the record to make room")
        result.warnings.extend(filter(None, notes))
        batch.held.close()
        return result

    def abort(self) -> None:
        super().abort()
        self._batch.held.close()

    def _keep(self, number: int, image: Any, region: Sequence[float] | None) -> None:
        spare_bytes = self._store.model.budget_bytes + SPARE_BYTES
        try:
            # Making room must not remove the very images that this lesson is reading.
            is_file = isinstance(image, str | os.PathLike)
            evict = not (is_file and real_path(image).is_relative_to(self._record.folder))
            seen = self._extractor.reframed(self._framing, region).region
            data = _as_file(image, self._framing, seen)
            with Image.open(io.BytesIO(data), formats=FORMATS) as opened:
                suffix = {"JPEG": ".jpg"}.get(kind := opened.format or "", f".{kind.lower()}")
            self._record.stage(self._batch, number, data, suffix, spare_bytes, evict)
        except Exception as error:  # If it is the image's fault, the lesson will refuse it too.
            self._not_kept = getattr(error, "strerror", None) or str(error)


def _as_file(image: Any, framing: Framing, region: Region) -> bytes:
    """A file that gives the picture in `region` when it is read with the model's own region."""
    if isinstance(image, ENCODED_TYPES):
        data = Path(image).read_bytes() if isinstance(image, str | os.PathLike) else bytes(image)
        if region == framing.region:
            return data
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    frame = Image.fromarray(whole_picture(image, framing.color_order))
    if region != framing.region:
        part = frame.crop(_box(region, *frame.size))
        if framing.region == WHOLE_FRAME:
            frame = part
        else:
            left, top, right, bottom = _box(framing.region, *frame.size)
            frame.paste(part.resize((right - left, bottom - top)), (left, top))
    frame.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()


def _box(region: Region, width: int, height: int) -> tuple[int, int, int, int]:
    left, top, right, bottom = region
    x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
    return x, y, max(round(right * width), x + 1), max(round(bottom * height), y + 1)
