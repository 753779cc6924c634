"""`edge-cl migrate`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from .common import Commands, Exit, add_model_command, new_bar, print_error, printable, show


def register(commands: Commands) -> None:
    parser = add_model_command(commands, "migrate", migrate)
    parser.add_argument(
        "--to", metavar="EXTRACTOR", required=True, help="an ONNX file, a preset, or default"
    )
    parser.add_argument(
        "-o", "--output", metavar="NEW", type=Path, required=True, help="the new model file"
    )
    parser.add_argument(
        "--images", metavar="FOLDER", type=Path, help="one subfolder a class, to teach it again"
    )
    parser.add_argument(
        "--unlabeled",
        metavar="FOLDER",
        type=Path,
        help="ordinary frames of the camera, to carry over the classes that have no images",
    )
    parser.add_argument(
        "--without", metavar="L", action="append", default=[], help="a class to leave out; repeat"
    )
    parser.add_argument("--budget", metavar="B", help="the largest size of NEW (default: MODEL's)")


def migrate(args: argparse.Namespace) -> int:
    """Make a model with the same classes and ids for another extractor.

    MODEL is not changed. The new extractor is copied beside NEW.
    """
    from .. import migration

    with new_bar(unit="image") as bar:
        result = migration.migrate(
            args.model,
            args.to,
            args.output,
            images=args.images,
            unlabeled=args.unlabeled,
            without=args.without,
            budget=args.budget,
            extractor=args.extractor,
            threads=args.threads,
            allow_volatile=args.allow_volatile,
            progress=lambda done: bar.update(done - bar.n),
        )
    for each in result.classes:
        show(args, asdict(each), str(each))
    for warning in result.warnings:
        print_error(warning)
    if not args.json:
        agreed = result.agreement
        more = (
            "" if agreed is None else f"; it agrees with the old on {agreed:.0%} of held-out frames"
        )
        print(f"wrote {printable(args.output)}{more}")
    return Exit.DONE
