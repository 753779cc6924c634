"""`edge-cl calibrate`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from .common import Commands, Exit, add_model_command, open_learner, show
from .learn import class_folders


def register(commands: Commands) -> None:
    parser = add_model_command(commands, "calibrate", calibrate)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="one subfolder a class")


def calibrate(args: argparse.Namespace) -> int:
    """Set the limits of "none of these", and the confidence, from images of the real scene.

    The images are not learned. Use new ones, not those of the lessons. A subfolder whose name was
    never taught holds things to reject.
    """
    with open_learner(args) as learner:
        folders = class_folders(args.folder)
        result = learner.calibrate(folders)
        untaught = [label for label in folders if label not in learner.labels]
    lines = [
        f"{result.images} images of taught classes: {result.accepted_before:.0%} were accepted, "
        f"now {result.accepted_after:.0%}"
    ]
    if result.untaught_images:
        lines.append(
            f"{result.untaught_images} images of {', '.join(untaught)}, never taught: "
            f"{result.rejected_before:.0%} were rejected, now {result.rejected_after:.0%}"
        )
    show(args, asdict(result), "\n".join(lines))
    return Exit.DONE
