"""Teaching one class, frame by frame."""

from collections.abc import Callable
from contextlib import closing
from types import TracebackType
from typing import Self

from .errors import BadImage, Closed
from .extractors import Extractor
from .inputs.images import Framing, ImageLike, Images
from .storage.store import Store
from .teaching import advice
from .teaching.collector import Collector
from .teaching.teach import LessonResult, Request, target, teach

Progress = Callable[[int], object]  # called with the number of images read so far


class Lesson:
    """Made by `Learner.lesson`. The model does not change until `commit`.

    As a context manager it commits on a clean exit and aborts on an exception.
    """

    def __init__(
        self, store: Store, extractor: Extractor, framing: Framing, request: Request
    ) -> None:
        store.check_writable()
        store.refresh()
        head = store.head
        target(head, request)  # Refuse now what commit would refuse after all the images.
        self._store, self._extractor = store, extractor
        self._framing, self._request = framing, request
        root = head.model.root if head.model.classes else None
        self._collector: Collector | None = Collector(head.model.dim, head.sample_size, root)
        self.result: LessonResult | None = None

    @property
    def images(self) -> int:
        """How many have been added."""
        return self._open().images

    @property
    def digest(self) -> int:
        """Of the images so far. The model remembers a lesson by it."""
        return self._open().digest

    @property
    def warnings(self) -> list[str]:
        """What is poor about the lesson so far."""
        if self.result:
            return self.result.warnings
        return advice.about_images(self.images, self._open().preview())

    def add(self, image: ImageLike) -> None:
        """Add one image. If it is refused, the lesson goes on without it."""
        self._open().add(self._extractor.embed_one(image, self._framing))

    def extend(self, images: Images, progress: Progress | None = None) -> None:
        """Add a folder, a batch or any iterable; faster than `add` for each."""
        collector = self._open()
        with closing(self._extractor.stream(self._extractor.each(images), self._framing)) as stream:
            for embedded in stream:
                collector.add(embedded)
                if progress:
                    progress(collector.images)

    def commit(self) -> LessonResult:
        """Fit the class and save. If that fails the lesson stays open, to be tried again."""
        collector = self._open()
        if not collector.images:
            raise BadImage("the lesson has no images")
        material = collector.material(self._extractor.embed)
        self.result = self._store.commit(
            lambda head: teach(
                head, self._request, material, collector.digest, bool(collector.root)
            )
        )
        self._collector = None
        return self.result

    def abort(self) -> None:
        """Drop the lesson. Does nothing once it has ended."""
        self._collector = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if kind is None and self._collector:
                self.commit()
        finally:
            self.abort()

    def _open(self) -> Collector:
        if self._collector is None:
            raise Closed("this lesson has been committed or aborted; start another")
        return self._collector
