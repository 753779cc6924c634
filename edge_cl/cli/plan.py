"""`edge-cl plan`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import BadArgument
from ..extractors import Extractor
from ..inputs.images import Framing, clean_region
from ..learner import DEFAULT_MAX_CLASSES
from ..methods import METHODS
from .common import Commands, add_command, show
from .evaluate import image_counter, labelled_files, report_problems
from .outputs import check_outputs, write_report

if TYPE_CHECKING:
    from ..evaluation.budgets import Comparison


def register(commands: Commands) -> None:
    parser = add_command(commands, "plan", plan)
    parser.add_argument(
        "folder", metavar="FOLDER", type=Path, nargs="?", help="one subfolder a class"
    )
    parser.add_argument(
        "--max-classes",
        "--classes",
        metavar="N",
        type=int,
        help=f"room to keep (default: the classes of FOLDER, or {DEFAULT_MAX_CLASSES})",
    )
    parser.add_argument(
        "--budget", metavar="B", action="append", help="repeat for each (default: a range)"
    )
    parser.add_argument("--method", choices=METHODS, default="residual", help="the kind of flow")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--extractor", metavar="FILE", type=Path, help="ONNX extractor (default: the preset)"
    )
    source.add_argument("--dim", metavar="D", type=int, help="the width of your feature vectors")
    parser.add_argument(
        "--html", metavar="FILE", type=Path, help="write a page with the curve ([report] extra)"
    )
    measuring = parser.add_argument_group("with FOLDER")
    measuring.add_argument(
        "--test", metavar="FOLDER", type=Path, help="score on these (default: hold out a quarter)"
    )
    measuring.add_argument(
        "--region", nargs=4, type=float, metavar="F", help="crop every image, as in `learn`"
    )
    measuring.add_argument("--threads", metavar="N", type=int, help="cores to use")


def plan(args: argparse.Namespace) -> int:
    """Show what budgets give for a number of classes, and the smallest that holds them.

    With FOLDER it also teaches a model at each budget, in memory, and measures its accuracy.
    """
    from ..evaluation import text

    check_outputs(args.html)
    comparison = _compare_accuracies(args) if args.folder else _compare_sizes(args)
    if args.html:
        from ..evaluation import page

        write_report(args.html, page.START, page.comparison_page(comparison))
    show(args, comparison.to_dict(), text.comparison_text(comparison))
    failures = [
        f"a budget of {option.budget_bytes} bytes holds at most {option.most_classes} classes"
        for option in comparison.budgets
        if option.plan is None
    ]
    return report_problems(comparison.unreadable, failures)


def _compare_sizes(args: argparse.Namespace) -> "Comparison":
    from ..export.presets import DEFAULT_PRESET, PRESETS

    if args.test or args.region:
        raise BadArgument("--test and --region need a FOLDER to learn from")
    if args.extractor:
        views = tuple(Extractor.load(args.extractor).views.values())
    elif args.dim is not None:
        views = (Extractor.vectors(args.dim).dim,)
    else:  # without downloading it
        views = PRESETS[DEFAULT_PRESET].views
    return _compare(args, views, DEFAULT_MAX_CLASSES)


def _compare_accuracies(args: argparse.Namespace) -> "Comparison":
    from ..evaluation.samples import Reader
    from ..evaluation.trial import measure, split
    from ..export import default_extractor

    if args.dim is not None:
        raise BadArgument("FOLDER holds images, so give their extractor in place of --dim")
    framing, folders = Framing(clean_region(args.region)), labelled_files(args.folder)
    if {"train", "test"} <= folders.keys():
        raise BadArgument("give FOLDER/train, and --test FOLDER/test: a subfolder is one class")
    if args.max_classes is not None and args.max_classes < len(folders):
        raise BadArgument(f"FOLDER has {len(folders)} classes, more than --max-classes")
    teaching, test = (folders, labelled_files(args.test)) if args.test else split(folders)
    extractor = Extractor.load(
        args.extractor or str(default_extractor().path), threads=args.threads
    )
    comparison = _compare(args, tuple(extractor.views.values()), len(folders))
    with image_counter("measuring", teaching, test) as bar:
        measure(comparison, Reader(extractor, framing, bar.update), teaching, test)
    return comparison


def _compare(
    args: argparse.Namespace, views: tuple[int, ...], default_classes: int
) -> "Comparison":
    from ..evaluation.budgets import compare

    classes = default_classes if args.max_classes is None else args.max_classes
    return compare(args.method, views, classes, args.budget or ())
