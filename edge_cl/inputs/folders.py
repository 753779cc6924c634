"""Finding images in folders as people keep them."""

import os
import unicodedata
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from ..errors import BadImage

FORMATS: tuple[str, ...] = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP")
if find_spec("PIL.AvifImagePlugin"):  # Debian 13's Pillow, which 32-bit boards need, is too old.
    FORMATS += ("AVIF",)
LABEL_FILE = ".label"

# Includes formats that cannot be decoded: those must be refused by name, not passed over.
_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jif", ".jfif", ".jpg_large", ".mpo", ".png", ".apng", ".gif"}
    | {".bmp", ".dib", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".pbm", ".pnm", ".pfm"}
    | {".heic", ".heif", ".hif", ".jxl", ".jp2", ".j2k", ".tga", ".exr", ".hdr", ".pam", ".pcx"}
    | {".psd", ".qoi", ".dcm", ".raw", ".yuv"}
    | {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw"}
)
_VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp"}
    | {".ts", ".mts", ".h264", ".h265"}
)
VIDEO_ADVICE = "a video is not an image; `edge-cl station MODEL --source VIDEO` reads videos"


def is_video(file: Path) -> bool:
    return file.suffix.lower() in _VIDEO_SUFFIXES


def is_image(file: Path) -> bool:
    """By its extension. Of a name without one, as `frame7` or `10.15.33`, Pillow is the judge."""
    if file.suffix[1:2].isalpha():
        return file.suffix.lower().rstrip() in _SUFFIXES
    if not file.is_file():
        return file.is_symlink()  # What a broken link led to is missing, and must be named.
    try:
        Image.open(file, formats=FORMATS).close()
    except (UnidentifiedImageError, ValueError):
        return False
    except Exception:  # Reading it as an image will name the cause.
        pass
    return True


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


def label_of(folder: Path) -> str:
    """Its name, unless a hidden file in it holds a label that cannot be one, as "in/out"."""
    try:
        label = (folder / LABEL_FILE).read_text("utf-8-sig", "surrogateescape").rstrip("\n")
    except OSError:
        label = folder.name
    return unicodedata.normalize("NFC", label)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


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
    kept = [p for p in found if not is_clutter(p.name)]
    # macOS stores accents decomposed; the order, and so the class ids, must not depend on that.
    return sorted(kept, key=lambda path: (unicodedata.normalize("NFC", path.name), path.name))
