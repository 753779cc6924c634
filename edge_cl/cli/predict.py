"""`edge-cl predict`."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import BadImage
from ..learner import DEFAULT_ACCEPT_RATE
from ..prediction import Prediction
from .common import (
    Commands,
    Exit,
    add_model_command,
    complain,
    images_at,
    printable,
    progress_bar,
    show,
)
from .remote import Target, open_target

BATCH = 256


def register(commands: Commands) -> None:
    parser = add_model_command(commands, "predict", predict)
    parser.add_argument("images", metavar="IMAGE", nargs="+", type=Path, help="files or folders")
    parser.add_argument(
        "--among", metavar="L", action="append", help="a candidate label; repeat for each"
    )
    add_accept_rate(parser)


def add_accept_rate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--accept-rate",
        metavar="R",
        type=float,
        default=DEFAULT_ACCEPT_RATE,
        help="share of genuine images to accept; 1 never rejects (default %(default)s)",
    )


def predict(args: argparse.Namespace) -> int:
    """Say which class each image belongs to, if any.

    An unreadable image is named on standard error, and the others are still answered.
    """
    files = [file for path in args.images for file in images_at(path)]
    code = Exit.DONE
    with open_target(args, read_only=True) as learner:
        answers = predict_files(learner, files, args.among)
        # Answers on a terminal are the progress, and the bar is slow to import.
        if sys.stderr.isatty() and not sys.stdout.isatty():
            answers = iter(progress_bar(answers, len(files), "predicting"))
        for file, answer in zip(files, answers, strict=True):
            if isinstance(answer, BadImage):
                complain(str(answer))
                code = Exit.FAILED
            else:
                verdict = (
                    f"{answer.label} ({answer.confidence:.0%})"
                    if answer.label
                    else f"none of these (nearest: {answer.nearest})"
                )
                show(
                    args, {"image": str(file), **answer.to_dict()}, f"{printable(file)}: {verdict}"
                )
    return code


def predict_files(
    learner: Target, files: list[Path], among: list[str] | None = None, batch: int = BATCH
) -> Iterator[Prediction | BadImage]:
    for start in range(0, len(files), batch):
        group = files[start : start + batch]
        try:
            yield from learner.predict_many(group, among)
        except BadImage as error:
            yield from [error] if batch == 1 else predict_files(learner, group, among, batch=1)
