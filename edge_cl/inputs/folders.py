"""Finding images in folders as people keep them."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..errors import BadImage

# Includes formats that cannot be decoded: those must be refused by name, not passed over.
_IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"}
    | {".pgm", ".ppm", ".pbm", ".pnm", ".avif", ".heic", ".heif", ".jxl", ".jp2", ".tga", ".exr"}
    | {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}
)
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def image_files(folder: Path) -> list[Path]:
    """The images in a folder and all below it, in a fixed order, without clutter."""
    return list(_walk(folder, set()))


def loose_images(folder: Path) -> list[Path]:
    """The images directly in a folder."""
    return [Path(entry) for entry in _entries(folder) if _is_image(entry)]


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in _entries(folder) if entry.is_dir()]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    # Links are followed, so a folder can come round again.
    if (real := folder.resolve()) not in seen:
        seen.add(real)
        yield from loose_images(folder)
        for child in subfolders(folder):
            yield from _walk(child, seen)


def _is_image(entry: os.DirEntry[str]) -> bool:
    return Path(entry.name).suffix.lower() in _IMAGE_SUFFIXES and not entry.is_dir()


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            kept = [
                e for e in found if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS
            ]
    except OSError as error:
        raise BadImage(f"cannot read the folder {str(folder)!r}: {error.strerror}") from error
    return sorted(kept, key=lambda entry: entry.name)
