"""Which files count as images."""

from pathlib import Path

from PIL import Image, UnidentifiedImageError

FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "AVIF")

# Includes formats that cannot be decoded: those must be refused by name, not passed over.
_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jif", ".jfif", ".jpg_large", ".mpo", ".png", ".apng", ".gif"}
    | {".bmp", ".dib", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".pbm", ".pnm", ".pfm"}
    | {".heic", ".heif", ".hif", ".jxl", ".jp2", ".j2k", ".tga", ".exr", ".hdr", ".pam", ".pcx"}
    | {".psd", ".qoi", ".dcm", ".raw", ".yuv"}
    | {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw"}
)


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
