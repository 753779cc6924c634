"""`edge-cl train` and `edge-cl adapt`."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import requires_extra
from .common import (
    Commands,
    Exit,
    add_command,
    image_size,
    images_at,
    new_bar,
    print_error,
    printable,
)
from .export import report
from .learn import add_region, class_folders

if TYPE_CHECKING:
    from ..export.training import Step, Trained


def register(commands: Commands) -> None:
    parser = add_command(commands, "train", train)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="one subfolder a base class")
    parser.add_argument("--architecture", choices=("glow", "resnet32"), help="default: glow")
    parser.add_argument("--size", metavar="S", type=int, help="8, 16, 32 (the default) or 64")
    _add_run(parser, "100")

    parser = add_command(commands, "adapt", adapt)
    parser.add_argument("source", metavar="SOURCE", help="a preset, a timm name or a checkpoint")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="images; no labels are needed")
    parser.add_argument("--size", metavar="S", type=image_size, help="for a timm network")
    parser.add_argument(
        "--distillation", metavar="W", type=float, help="how firmly to keep what SOURCE knows (1)"
    )
    parser.add_argument("--learning-rate", metavar="R", type=float, help="default: 0.00015")
    _add_run(parser, "3")


def _add_run(parser: argparse.ArgumentParser, epochs: str) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        required=True,
        help="the ONNX file to write; the checkpoint goes beside it, as .pt",
    )
    parser.add_argument("--epochs", metavar="N", type=int, help=f"default: {epochs}")
    parser.add_argument("--seed", metavar="N", type=int, help="default: 0")
    parser.add_argument("--bfloat16", action="store_true", help="faster if the processor has it")
    add_region(parser)


def train(args: argparse.Namespace) -> int:
    """Train a small extractor from nothing, on base classes.

    It saves after every epoch; the same command again goes on from there.
    """
    with requires_extra("torch"):
        from ..export.training import train_extractor

    return _run(args, partial(train_extractor, class_folders(args.folder)), "architecture")


def adapt(args: argparse.Namespace) -> int:
    """Adapt an extractor to unlabeled images from the field.

    The result is a new extractor, for new models. It saves after every epoch; the same command
    again goes on from there.
    """
    with requires_extra("torch"):
        from ..export.training import adapt_extractor

    job = partial(adapt_extractor, args.source, images_at(args.folder))
    return _run(args, job, "distillation", "learning_rate")


def _run(args: argparse.Namespace, job: Callable[..., "Trained"], *own_options: str) -> int:
    names = ("size", "epochs", "seed", "bfloat16", "region", *own_options)
    options = {name: vars(args)[name] for name in names if vars(args)[name] is not None}
    with new_bar(desc="training", unit="step") as bar:

        def progress(step: "Step") -> None:
            if bar.total is None:
                bar.total, bar.initial, bar.n = step.total, step.done - 1, step.done - 1
            bar.set_postfix(epoch=step.epoch, loss=f"{step.loss:.3f}", refresh=False)
            bar.update()
            if bar.disable and step.saved:  # A log gets a line an epoch instead.
                print_error(
                    f"epoch {step.epoch}: loss {step.loss:.3f}, {step.done / step.total:.0%}"
                )

        try:
            done = job(args.output, progress=progress, **options)
        except KeyboardInterrupt:
            print_error("interrupted; the same command again goes on from the last whole epoch")
            return Exit.INTERRUPTED
    lines = (
        f"loss        {done.losses[0]:.3f} in the first epoch, {done.losses[-1]:.3f} in the last",
        f"checkpoint  {printable(done.checkpoint)}",
    )
    report(args, done.export, *lines, losses=done.losses, checkpoint=str(done.checkpoint))
    return Exit.DONE
