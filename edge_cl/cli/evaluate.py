"""`edge-cl evaluate`."""

import argparse
import operator
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import BadArgument, BadImage
from ..inputs.folders import subfolders
from .common import (
    Commands,
    Exit,
    add_model_command,
    open_learner,
    print_error,
    printable,
    progress_bar,
    show,
)
from .learn import class_folders
from .outputs import check_outputs, write_report
from .predict import add_accept_rate

if TYPE_CHECKING:
    from tqdm import tqdm

    from ..evaluation.samples import Unreadable

# An option, the JSON field that it judges, and its help.
LIMITS = (
    ("min-correct", "correct", "of taught images get the right label"),
    ("max-wrong", "accepted_wrong", "of taught images get a wrong label"),
    ("min-rejected", "untaught_rejected", "of images in folders never taught are rejected"),
    ("min-accuracy", "accuracy", "of taught images have the right nearest class, accepted or not"),
    ("min-class-accuracy", "worst_class_accuracy", "the same in every class; each needs images"),
    ("min-accepted", "accepted", "of taught images are accepted"),
)


def register(commands: Commands) -> None:
    parser = add_model_command(commands, "evaluate", evaluate)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="one subfolder a true label")
    add_accept_rate(parser)
    files = parser.add_argument_group("files to write")
    files.add_argument(
        "--html", metavar="FILE", type=Path, help="one self-contained page ([report] extra)"
    )
    files.add_argument("--csv", metavar="FILE", type=Path, help="a row for each class")
    files.add_argument("--images-csv", metavar="FILE", type=Path, help="a row for each image")
    limits = parser.add_argument_group(
        "limits, as 0.9 or a percentage; exit code 3 if one is not met"
    )
    for option, field, meaning in LIMITS:
        limits.add_argument(f"--{option}", dest=field, metavar="R", type=rate, help=meaning)


def evaluate(args: argparse.Namespace) -> int:
    """Score a model on labelled images that it did not learn from.

    Folders that were never taught count as unknown, and should be rejected. An unreadable image
    is named on standard error, and the others are still scored.
    """
    from ..evaluation import scoring, spreadsheet, text

    classes_start = spreadsheet.to_csv(spreadsheet.FOLDER_COLUMNS).rstrip()
    images_start = spreadsheet.to_csv(spreadsheet.IMAGE_COLUMNS)
    check_outputs(args.html, [(args.csv, classes_start), (args.images_csv, images_start)])
    with open_learner(args, read_only=True) as learner:
        if not learner.extractor.takes_images:
            raise BadArgument(
                "this model takes feature vectors, not images; "
                "score it in Python, with edge_cl.evaluation.evaluate"
            )
        folders = labelled_files(args.folder)
        with image_counter("scoring", folders) as bar:
            result = scoring.evaluate(learner, folders, bar.update)
        summary = result.to_dict()
        failures = unmet_limits(args, summary)
        if args.html:
            from ..evaluation import page

            title = f"{printable(Path(args.model.name))} on {printable(args.folder)}"
            html = page.evaluation_page(result, learner.memory_report(), title, failures)
            write_report(args.html, page.START, html)
    if args.csv:
        write_report(args.csv, classes_start, spreadsheet.classes_csv(result))
    if args.images_csv:
        write_report(args.images_csv, images_start, spreadsheet.images_csv(result))
    summary |= {"accept_rate": args.accept_rate, "failures": failures}
    show(args, summary, text.evaluation_text(result))
    return report_problems(result.unreadable, failures)


def labelled_files(folder: Path) -> dict[str, list[Path]]:
    if not subfolders(folder):
        raise BadImage(f"{str(folder)!r} needs a subfolder of images for each label, and has none")
    return class_folders(folder)


def unmet_limits(args: argparse.Namespace, summary: dict[str, Any]) -> list[str]:
    """A limit that the images cannot show to be met is not met."""
    failures = []
    for option, field, _ in LIMITS:
        limit, found = getattr(args, field), summary[field]
        holds = operator.le if option.startswith("max") else operator.ge
        if limit is not None and (found is None or not holds(found, limit)):
            state = "lacks images to be measured" if found is None else f"is {found:.2%}"
            failures.append(f"--{option} {100 * limit:g}% is not met: {field} {state}")
    return failures


def report_problems(unreadable: "list[Unreadable]", failures: list[str]) -> int:
    """Name what went wrong, and give the exit code."""
    for problem in [*(entry.error for entry in unreadable), *failures]:
        print_error(problem)
    if failures:
        return Exit.OVER_LIMIT
    return Exit.FAILED if unreadable else Exit.DONE


def image_counter(name: str, *folders: Mapping[str, Sized]) -> "tqdm[None]":
    return progress_bar((), sum(len(files) for each in folders for files in each.values()), name)


def rate(text: str) -> float:
    value = float(f"{text[:-1]}e-2" if text.endswith("%") else text)
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"write a rate as 0.9 or 90%, not {text!r}")
    return value
