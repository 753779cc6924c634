"""A served model, used as a `Learner` is."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from ..errors import BadArgument, BadImage
from ..inputs.images import ColorOrder, ImageLike, Images
from ..inputs.numbers import whole_number
from ..inputs.resizing import Region
from ..learner import PathLike
from ..lesson import IfExists, LessonResult, Progress, Request
from ..model.state import MAX_CLASSES, clean_label, clean_labels
from ..prediction import Prediction
from ..reports.memory import MemoryReport
from . import answers, link, transfer
from .answers import ServerInfo
from .lesson import RemoteLesson, teach
from .port import Port, seconds
from .protocol import DEFAULT_BAUD, FILE, NONE, U16, U32, Command, pack_text, printable
from .sender import Sender
from .tickets import CLASS_TICKET
from .wire_image import WireImage

AnyImage = ImageLike | WireImage
AnyImages = Images | WireImage | Iterable[AnyImage]


class Client:
    """Talks to `edge-cl serve` on a device path or a pyserial URL. For one thread at a time.

    A request is repeated after `retry_s` of silence. A call raises `LinkError` after `timeout_s`
    of silence, or when the server has said "busy" for `busy_timeout_s`.
    """

    def __init__(
        self,
        url: PathLike,
        *,
        baud: int = DEFAULT_BAUD,
        color_order: ColorOrder = "rgb",
        timeout_s: float = 10,
        retry_s: float = 0.3,
        busy_timeout_s: float = 600,
        dtr: bool = False,
    ) -> None:
        limits = (
            seconds(timeout_s, "timeout_s"),
            seconds(retry_s, "retry_s"),
            seconds(busy_timeout_s, "busy_timeout_s"),
        )
        self._link = link.Link(Port(url, baud, dtr=dtr), *limits)
        try:
            self._sender = Sender(self._link, color_order)
            self._link.greet()
        except BaseException:
            self.close()
            raise

    def hello(self) -> ServerInfo:
        """Greet the server again, for its limits and revision. This ends an open lesson."""
        return self._link.greet()

    @property
    def labels(self) -> list[str]:
        return list(self.class_ids)

    @property
    def class_ids(self) -> dict[str, int]:
        return answers.read_classes(self._link.call(Command.LIST, U16.pack(0)))

    @property
    def region(self) -> Region:
        return self._link.info.region

    def learn_class(
        self,
        images: AnyImages,
        label: str | None = None,
        *,
        class_id: int | None = None,
        if_exists: IfExists = "add",
        steps: int | None = None,
        progress: Progress | None = None,
    ) -> LessonResult:
        """It is on the server's disk on return, once, even if the server restarted meanwhile."""
        return teach(
            lambda: self.lesson(label, class_id=class_id, if_exists=if_exists, steps=steps),
            self._sender,
            self._sender.each(images),
            progress,
        )

    def lesson(
        self,
        label: str | None = None,
        *,
        class_id: int | None = None,
        if_exists: IfExists = "add",
        steps: int | None = None,
    ) -> RemoteLesson:
        """`learn_class`, frame by frame. The server keeps one lesson open: the latest."""
        request = Request.checked(label, class_id, if_exists, steps)
        return RemoteLesson(self._link, self._sender, request)

    def predict(
        self, image: AnyImage, among: Iterable[str] | None = None, *, top: int = MAX_CLASSES
    ) -> Prediction:
        """`top` bounds the labels sent for `Prediction.top`, which take time on a slow line."""
        return self._predict(image, _candidates(among, top))

    def predict_many(
        self, images: AnyImages, among: Iterable[str] | None = None, *, top: int = MAX_CLASSES
    ) -> list[Prediction]:
        candidates = _candidates(among, top)
        return [self._predict(image, candidates) for image in self._sender.each(images)]

    def predict_each(
        self, images: AnyImages, among: Iterable[str] | None = None, *, top: int = MAX_CLASSES
    ) -> Iterator[Prediction | BadImage]:
        candidates = _candidates(among, top)
        for image in self._sender.each(images):
            try:
                yield self._predict(image, candidates)
            except BadImage as error:
                yield error

    def forget(self, label: str) -> None:
        self._link.call(Command.FORGET, self._find(label))

    def rename(self, old: str, new: str) -> None:
        text = pack_text(clean_label(new))
        self._link.call(Command.RENAME, self._find(old) + text)

    def undo(self) -> str:
        """Take back the server's last change, and say in words what that change was."""
        present = self._link.call(Command.DOWNLOAD, U32.pack(NONE)).take(FILE)
        return printable(self._link.call(Command.UNDO, FILE.pack(*present)).text())

    def memory_report(self) -> MemoryReport:
        return answers.read_report(self._link.call(Command.REPORT))

    def download(self, path: PathLike, progress: link.Progress | None = None) -> None:
        """Save the served model, without its extractor, to a new file.

        If this is interrupted, the same call goes on from the `.part` file that it left.
        """
        transfer.download(self._link, Path(path).absolute(), progress)

    def upload(self, path: PathLike, progress: link.Progress | None = None) -> None:
        """Replace the served model by a file of the same extractor, region and method.

        If this is interrupted, the same call goes on from what the server holds.
        """
        transfer.upload(self._link, Path(path), progress)

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _predict(self, image: AnyImage, candidates: bytes) -> Prediction:
        return answers.read_prediction(self._sender.send(Command.PREDICT, image, after=candidates))

    def _find(self, label: str) -> bytes:
        answer = self._link.call(Command.FIND, pack_text(clean_label(label)))
        return CLASS_TICKET.pack(*answer.take(CLASS_TICKET))


def _candidates(among: Iterable[str] | None, top: int) -> bytes:
    count = U16.pack(whole_number(top, "top", 1, MAX_CLASSES))
    if among is None:
        return count
    if not (labels := clean_labels(among)):
        raise BadArgument("among names no class")
    return count + pack_text("\n".join(labels))
