"""Finding images in folders as people keep them."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ..errors import BadImage
from .formats import is_image

_SYSTEM_FOLDERS = frozenset(
    {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
)


def image_files(folder: Path) -> list[Path]:
    """The images in a folder and all below it, in a fixed order, without clutter."""
    # A link to a folder above would bring in the images of every other class.
    above = {*folder.resolve().parents, folder.parent.resolve()}
    return list(_walk(folder, above - {folder.resolve()}))


def loose_images(folder: Path) -> list[Path]:
    """The images directly in a folder."""
    return [path for path in _entries(folder) if not is_folder(path) and is_image(path)]


def subfolders(folder: Path) -> list[Path]:
    return list(filter(is_folder, _entries(folder)))


def is_folder(path: str | os.PathLike[str]) -> bool:
    # Path.is_dir takes "" for the working directory, and raises on a name that is too long.
    return os.path.isdir(path)  # noqa: PTH112


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    # Links are followed, so a folder can come round again.
    if (real := folder.resolve()) not in seen:
        seen.add(real)
        yield from loose_images(folder)
        for child in subfolders(folder):
            yield from _walk(child, seen)


def _entries(folder: Path) -> list[Path]:
    try:
        found = list(folder.iterdir())
    except OSError as error:
        raise BadImage(f"cannot read the folder {str(folder)!r}: {error.strerror}") from error
    kept = [p for p in found if not p.name.startswith(".") and p.name not in _SYSTEM_FOLDERS]
    # macOS stores accents decomposed; the order, and so the class ids, must not depend on that.
    return sorted(kept, key=lambda path: (unicodedata.normalize("NFC", path.name), path.name))
