"""`edge-cl learn`."""

import argparse
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from ..errors import BadArgument, BadImage, BudgetExceeded, Conflict, ModelExists, Unsupported
from ..inputs.folders import image_files, label_of, loose_images, subfolders
from ..inputs.images import clean_region
from ..inputs.sizes import parse_size
from ..learner import DEFAULT_BUDGET, DEFAULT_MAX_CLASSES, Learner
from ..lesson import LessonResult
from ..methods import METHODS
from ..model.state import clean_label
from .common import (
    Commands,
    Exit,
    add_record_options,
    images_at,
    learner_options,
    print_error,
    progress_bar,
    show,
)
from .remote import Target, add_target_command, open_target


def register(commands: Commands) -> None:
    parser = add_target_command(commands, "learn", learn)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="one subfolder a class")
    parser.add_argument("--label", metavar="L", help="learn all of FOLDER as this one class")
    parser.add_argument(
        "--replace", action="store_true", help="teach known classes afresh instead of adding"
    )
    add_settings(parser)
    add_record_options(parser)


def add_settings(parser: argparse.ArgumentParser) -> None:
    new = parser.add_argument_group("settings of a new model")
    new.add_argument("--budget", metavar="B", help=f"largest file size (default {DEFAULT_BUDGET})")
    new.add_argument(
        "--max-classes", metavar="N", type=int, help=f"room to keep (default {DEFAULT_MAX_CLASSES})"
    )
    new.add_argument("--method", choices=METHODS, help="the kind of flow (default residual)")
    add_region(new)


def add_region(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--region",
        nargs=4,
        type=float,
        metavar=("LEFT", "TOP", "RIGHT", "BOTTOM"),
        help="crop every image, in fractions of the frame",
    )


def learn(args: argparse.Namespace) -> int:
    """Learn classes from a folder, creating the model if there is none.

    Each class is saved as soon as it is learned, and running the command again does not apply
    the same images twice. A class with an unreadable image is left out, and the image is named.
    """
    lessons = (
        {clean_label(args.label): images_at(args.folder)}
        if args.label is not None
        else class_folders(args.folder)
    )
    if not args.folder.exists():
        raise BadImage(f"there is nothing at {str(args.folder)!r}")
    with open_or_create(args, list(lessons)) as learner:
        missing = list(lessons)
        try:
            for label, files in lessons.items():
                try:
                    result = _learn_class(args, learner, label, files)
                except (BadImage, Conflict, Unsupported) as error:
                    print_error(f"{label!r} was not learned: {error}")
                    continue
                missing.remove(label)
                done = "skipped" if result.repeated else "learned"
                lines = [f"{done} {label} (id {result.class_id}, {result.images} images)"]
                left_out = [str(files[place]) for place in result.left_out]
                text = "\n  warning: ".join(lines + result.warnings)
                text = "\n  left out: ".join([text, *left_out])
                show(args, asdict(result) | {"left_out_files": left_out}, text)
        finally:
            if missing:
                print_error(f"not learned: {', '.join(map(repr, missing))}")
        if not args.json:
            print(learner.memory_report().summary())
    return Exit.FAILED if missing else Exit.DONE


def _learn_class(
    args: argparse.Namespace, learner: Target, label: str, files: list[Path]
) -> LessonResult:
    with progress_bar(files, len(files), label) as bar:
        return learner.learn_class(bar, label, if_exists="replace" if args.replace else "add")


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The images of each class, by label."""
    classes: dict[str, list[Path]] = {}
    for child in subfolders(folder):
        if files := image_files(child):
            classes.setdefault(_label_of(child), []).extend(files)
        else:
            print_error(f"passing over {str(child)!r}: it has no images")
    loose = loose_images(folder)
    if not classes:
        advice = "; to learn its images as one class, give --label" if loose else ""
        raise BadImage(f"{str(folder)!r} has no class folders with images{advice}")
    if loose:
        print_error(
            f"passing over {len(loose)} images outside any class folder, as {loose[0].name!r}"
        )
    return classes


def _label_of(folder: Path) -> str:
    try:
        return clean_label(label_of(folder))
    except BadArgument as error:
        raise BadArgument(f"rename the folder {str(folder)!r}: {error}") from error


def open_or_create(args: argparse.Namespace, labels: list[str]) -> Target:
    given = {
        "budget": None if args.budget is None else parse_size(args.budget),
        "max_classes": args.max_classes,
        "method": args.method,
        "region": args.region and clean_region(args.region),
    }
    settings = {name: value for name, value in given.items() if value is not None}
    if args.model is not None and not args.model.exists():
        _check_count(
            len(labels),
            settings.get("max_classes", DEFAULT_MAX_CLASSES),
            "give a larger --max-classes",
        )
        from ..export import default_extractor

        extractor = args.extractor or default_extractor()
        with suppress(ModelExists):  # Another process was quicker; add to its model.
            return Learner.create(args.model, extractor, **learner_options(args), **settings)

    learner = open_target(args)
    report = learner.memory_report()
    actual = {
        "budget": report.budget_bytes,
        "max_classes": report.max_classes,
        "method": report.method,
        "region": learner.region,
    }
    for name, value in settings.items():
        if value != actual[name]:
            model = "the served model" if args.model is None else repr(str(args.model))
            raise BadArgument(
                f"{model} exists with {name} {actual[name]}, not {value}; "
                f"--{name.replace('_', '-')} is a setting of a new model"
            )
    _check_count(len({*labels, *learner.labels}), report.max_classes, "forget some, or resize it")
    return learner


def _check_count(classes: int, max_classes: int, advice: str) -> None:
    if 0 < max_classes < classes:
        raise BudgetExceeded(
            f"that would make {classes} classes and the model has room for {max_classes}; "
            f"nothing was learned: {advice}"
        )
