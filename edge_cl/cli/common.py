"""Options and output that the commands share."""

import argparse
import json
import re
import sys
import threading
from collections.abc import Callable, Iterable
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..decision import DEFAULT_ACCEPT_RATE
from ..errors import BadImage
from ..inputs.folders import VIDEO_ADVICE, image_files, is_video
from ..inputs.images import MAX_PIXELS
from ..inputs.resizing import Size
from ..learner import DEFAULT_KEEP_LIMIT, Learner

if TYPE_CHECKING:
    from tqdm import tqdm

Run = Callable[[argparse.Namespace], int]
T = TypeVar("T")


class Commands(NamedTuple):
    """What each module adds its commands to."""

    subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]"
    has_port: bool  # whether the command line that is about to be parsed gives --port


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    OVER_LIMIT = 3
    INTERRUPTED = 130


def add_command(commands: Commands, name: str, run: Run) -> argparse.ArgumentParser:
    """The docstring of `run` is the command's help; its first line is the summary."""
    description = run.__doc__ or name
    summary = description.splitlines()[0]
    parser = commands.subparsers.add_parser(name, help=summary, description=description)
    parser.add_argument("--json", action="store_true", help="print JSON, one object a line")
    parser.set_defaults(run=run)
    return parser


def add_model_command(commands: Commands, name: str, run: Run) -> argparse.ArgumentParser:
    parser = add_command(commands, name, run)
    parser.add_argument("model", metavar="MODEL", type=Path, help="the model file, as parts.ecl")
    add_learner_options(parser)
    return parser


def add_learner_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--extractor", metavar="FILE", type=Path, help="ONNX extractor (default: beside the model)"
    )
    parser.add_argument("--threads", metavar="N", type=int, help="cores to use (default: up to 4)")
    parser.add_argument(
        "--allow-volatile",
        action="store_true",
        help="save even on a root overlaid on RAM, where changes are lost at reboot",
    )
    parser.set_defaults(
        accept_rate=DEFAULT_ACCEPT_RATE, keep_images=None, keep_limit=DEFAULT_KEEP_LIMIT
    )


def add_record_options(parser: argparse.ArgumentParser) -> None:
    """For a command that changes the model."""
    group = parser.add_argument_group("the record (by default nothing is kept)")
    group.add_argument(
        "--keep-images", metavar="FOLDER", type=Path, help="keep lesson images and a log here"
    )
    group.add_argument(
        "--keep-limit", metavar="B", help=f"the most to keep there (default {DEFAULT_KEEP_LIMIT})"
    )


def learner_options(args: argparse.Namespace) -> dict[str, Any]:
    names = ("threads", "accept_rate", "allow_volatile", "keep_images", "keep_limit")
    return {name: getattr(args, name) for name in names}


def open_learner(args: argparse.Namespace, *, read_only: bool = False) -> Learner:
    return Learner.open(args.model, args.extractor, read_only=read_only, **learner_options(args))


def image_size(text: str) -> Size:
    """The width and height, from `320x240`, or from `224` for a square."""
    match = re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+)\s*)?", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"write a size as 320x240 or 224, not {text!r}")
    width, height = int(match[1]), int(match[2] or match[1])
    if not 1 <= width * height <= MAX_PIXELS:
        raise argparse.ArgumentTypeError(f"an image has from 1 to {MAX_PIXELS:,} pixels")
    return width, height


def images_at(path: Path) -> list[Path]:
    """A file, or all the images in a folder."""
    if not path.is_dir():
        return [path]
    if not (files := image_files(path)):
        advice = f": {VIDEO_ADVICE}" if any(map(is_video, path.iterdir())) else ""
        raise BadImage(f"there are no images in {str(path)!r}{advice}")
    return files


def progress_bar(items: Iterable[T], total: int, name: str) -> "tqdm[T]":
    return new_bar(iterable=items, desc=name, total=total, unit="image")


def new_bar(**settings: Any) -> "tqdm[Any]":
    """Shown on a terminal only, and only once the work has proved long."""
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # Its own lock is a file in /dev/shm.
    return tqdm(leave=False, disable=None, delay=0.5, **settings)


def show(args: argparse.Namespace, data: dict[str, Any], text: str) -> None:
    print(json.dumps(data) if args.json else text, flush=True)


def print_error(message: str) -> None:
    print(f"edge-cl: {message}", file=sys.stderr)


def printable(path: Path) -> str:
    """A file name may hold escape codes, or bytes that are not text."""
    return str(path) if str(path).isprintable() else ascii(str(path))
