"""`edge-cl labels`, `forget`, `rename`, `merge` and `resize`."""

import argparse
from pathlib import Path
from typing import get_args

from ..editing import OnConflict
from ..errors import BadArgument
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
        help="when a label or id is taken: keep MODEL's class, replace it, or give a new id",
    )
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
    """Copy classes from another model. Those that MODEL already has are passed over."""
    with open_learner(args) as learner:
        merged = learner.merge(args.source, args.label, args.on_conflict)
        return _done(args, learner, f"merged {', '.join(merged) or 'nothing'}", merged=merged)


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
