"""`edge-cl labels`, `forget`, `rename`, `merge`, `ids` and `resize`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from ..errors import BadArgument, Conflict
from ..merging import ADVICE, MergeResult, OnConflict
from ..methods import SIZINGS
from ..storage.store import load
from .common import Commands, Exit, add_model_command, add_record_options, open_learner, show
from .remote import Target, add_target_command, open_target


def register(commands: Commands) -> None:
    add_target_command(commands, "labels", labels)

    parser = add_target_command(commands, "forget", forget)
    parser.add_argument("label", metavar="LABEL")
    add_record_options(parser)

    parser = add_target_command(commands, "rename", rename)
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    add_record_options(parser)

    parser = add_model_command(commands, "merge", merge)
    parser.add_argument("source", metavar="SOURCE", type=Path, help="the model to copy from")
    parser.add_argument(
        "--label", metavar="L", action="append", help="a class to copy; repeat (default: all)"
    )
    parser.add_argument(
        "--on-conflict",
        choices=get_args(OnConflict),
        default="error",
        help="when a label or id is taken; combine keeps what both models have learned",
    )
    parser.add_argument("--dry-run", action="store_true", help="only show what would happen")
    add_record_options(parser)

    parser = add_model_command(commands, "ids", ids)
    parser.add_argument("first", metavar="FIRST", type=int)
    parser.add_argument("last", metavar="LAST", type=int)
    add_record_options(parser)

    parser = add_model_command(commands, "resize", resize)
    parser.add_argument("--budget", metavar="B", help="the new largest file size")
    parser.add_argument("--max-classes", metavar="N", type=int, help="the new room for classes")
    add_record_options(parser)


def labels(args: argparse.Namespace) -> int:
    """List the classes with their ids."""
    if args.model is None:
        with open_target(args) as client:
            class_ids = client.class_ids
    else:  # which needs no extractor
        class_ids = {record.label: record.id for record in load(args.model, SIZINGS).classes}
    for label, class_id in class_ids.items():
        show(args, {"label": label, "class_id": class_id}, f"{class_id}\t{label}")
    return Exit.DONE


def forget(args: argparse.Namespace) -> int:
    """Drop a class and free its bytes. Its id is never used again."""
    with open_target(args) as learner:
        learner.forget(args.label)
        return _done(args, learner, f"forgot {args.label}")


def rename(args: argparse.Namespace) -> int:
    """Change a class's label. It keeps its id."""
    with open_target(args) as learner:
        learner.rename(args.old, args.new)
        return _done(args, learner, f"renamed {args.old} to {args.new}")


def merge(args: argparse.Namespace) -> int:
    """Take classes from another model, and list what became of each."""
    with open_learner(args, read_only=args.dry_run) as learner:
        try:
            merged = learner.merge(args.source, args.label, args.on_conflict, dry_run=args.dry_run)
        except Conflict as error:
            raise Conflict("--on-conflict combine".join(str(error).rsplit(ADVICE, 1))) from error
        done = "would merge" if args.dry_run else "merged"
        text = "\n".join([*_lines(merged), f"{done} {', '.join(merged) or 'nothing'}"])
        return _done(args, learner, text, merged=merged, dry_run=args.dry_run, **merged.to_dict())


def _lines(merged: MergeResult) -> Iterator[str]:
    for fate in ("added", "combined", "replaced"):
        yield from (f"{fate} {label}" for label in getattr(merged, fate))
    for label, (old, new) in merged.renumbered.items():
        yield f"renumbered {label}: the id {old} is {new} here"
    yield from (f"skipped {label}: {reason}" for label, reason in merged.skipped.items())
    yield from (f"warning: {warning}" for warning in merged.warnings)


def ids(args: argparse.Namespace) -> int:
    """Take the ids of new classes from FIRST to LAST. Give each device of a fleet its own range."""
    with open_learner(args) as learner:
        learner.set_id_range(args.first, args.last)
        return _done(args, learner, f"new classes get ids from {args.first} to {args.last}")


def resize(args: argparse.Namespace) -> int:
    """Move to a new budget or class count, without the images."""
    if args.budget is None and args.max_classes is None:
        raise BadArgument("give --budget, --max-classes or both")
    with open_learner(args) as learner:
        learner.resize(args.budget, args.max_classes)
        return _done(args, learner, "resized")


def _done(args: argparse.Namespace, learner: Target, text: str, **more: object) -> int:
    report = learner.memory_report()
    data = {"labels": learner.labels, "revision": report.revision, "file_bytes": report.file_bytes}
    show(args, data | more, f"{text}; {report.summary()}")
    return Exit.DONE
