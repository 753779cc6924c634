"""The extractor's file, beside the model's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import BadExtractor, ExtractorMismatch
from ..extractors import Extractor
from ..extractors.seal import file_identity
from ..model.state import Model
from .durable import Folder, real_path


def find_beside(model_path: Path, identity: str) -> Path | None:
    """An ONNX file of that identity, whatever its name."""
    folders = dict.fromkeys([model_path.parent, real_path(model_path).parent])
    files = [file for folder in folders for file in sorted(folder.glob("*.[oO][nN][nN][xX]"))]
    for file in sorted(files, key=lambda file: file.name != _name(identity)):
        try:
            if file_identity(file).hex() == identity:
                return file
        except BadExtractor:
            continue
    return None


@contextmanager
def copied_beside(folder: Folder, model_path: Path, extractor: Extractor | None) -> Iterator[None]:
    """The copy is taken back if no model comes to lie beside it."""
    if not extractor or not extractor.path or find_beside(model_path, extractor.identity):
        yield
        return
    if file_identity(extractor.path).hex() != extractor.identity:
        raise ExtractorMismatch(f"{str(extractor.path)!r} has changed since it was loaded")
    copy = model_path.with_name(_name(extractor.identity))
    try:
        folder.write(copy, extractor.path.read_bytes())
        yield
    except BaseException:
        with suppress(OSError):
            if not model_path.exists():
                folder.remove(copy)
        raise


def extractor_for(model: Model, path: Path, threads: int | None) -> Extractor:
    identity = model.extractor_identity
    if not model.takes_images:
        return vectors_for(model)
    if (file := find_beside(path, identity)) is None:
        raise ExtractorMismatch(
            f"{str(path)!r} was taught with the extractor {identity[:8]}, and no ONNX file in its "
            f"folder is that one, whole; copy {_name(identity)} there, or name the extractor's "
            "file; one made from a function must be passed to Learner.open"
        )
    return Extractor.of_known_file(file, bytes.fromhex(identity), threads)


def vectors_for(model: Model) -> Extractor:
    """Takes that model's features, as they come out of its extractor."""
    views = {f"view {number}": width for number, width in enumerate(model.views)}
    return Extractor(bytes.fromhex(model.extractor_identity), model.dim, views=views)


def check_match(model: Model, extractor: Extractor) -> None:
    if (extractor.identity, *extractor.views.values()) != (model.extractor_identity, *model.views):
        raise ExtractorMismatch(
            f"the model was taught with the extractor {model.extractor_identity[:8]} "
            f"({model.dim} features), and this is another one: {extractor}. Leave the "
            "extractor out to use the one beside the model, or name its preset, such as 'fast'"
        )


def _name(identity: str) -> str:
    return f"extractor-{identity[:8]}.onnx"
