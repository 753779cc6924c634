"""`edge-cl predict`."""

import argparse
import sys
from pathlib import Path

from ..decision import DEFAULT_ACCEPT_RATE
from ..errors import BadImage
from .common import (
    Commands,
    Exit,
    images_at,
    print_error,
    printable,
    progress_bar,
    show,
)
from .remote import add_target_command, open_target


def register(commands: Commands) -> None:
    parser = add_target_command(commands, "predict", predict)
    parser.add_argument("images", metavar="IMAGE", nargs="+", type=Path, help="files or folders")
    parser.add_argument(
        "--among", metavar="L", action="append", help="a candidate label; repeat for each"
    )
    add_accept_rate(parser)


def add_accept_rate(parser: argparse.ArgumentParser, default: str = "%(default)s") -> None:
    parser.add_argument(
        "--accept-rate",
        metavar="R",
        type=float,
        default=DEFAULT_ACCEPT_RATE,
        help=f"share of genuine images to accept; 1 never rejects (default {default})",
    )


def predict(args: argparse.Namespace) -> int:
    """Say which class each image belongs to, if any.

    An unreadable image is named on standard error, and the others are still answered.
    """
    files = [file for path in args.images for file in images_at(path)]
    code = Exit.DONE
    with open_target(args, read_only=True) as learner:
        answers = learner.predict_each(files, args.among)
        # Answers on a terminal are the progress, and the bar is slow to import.
        if sys.stderr.isatty() and not sys.stdout.isatty():
            answers = iter(progress_bar(answers, len(files), "predicting"))
        for file, answer in zip(files, answers, strict=True):
            if isinstance(answer, BadImage):
                print_error(str(answer))
                code = Exit.FAILED
            else:
                text = (
                    f"{answer.label} ({answer.confidence:.0%})"
                    if answer.label
                    else f"none of these (nearest: {answer.nearest})"
                )
                show(args, {"image": str(file), **answer.to_dict()}, f"{printable(file)}: {text}")
    return code
