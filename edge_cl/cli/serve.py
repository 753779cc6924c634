"""`edge-cl serve`, `c-client`, `download` and `upload`."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..inputs.sizes import format_size
from .common import Commands, Exit, add_command, add_model_command, new_bar, printable, show
from .predict import add_accept_rate
from .remote import add_port_options, baud_rate, open_client
from .service import (
    add_served_options,
    add_size,
    add_source,
    open_camera,
    open_served,
    start_logging,
    stop_on_sigterm,
)


def register(commands: Commands) -> None:
    parser = add_model_command(commands, "serve", serve)
    add_port_options(parser, "the line", required=True)
    camera = parser.add_mutually_exclusive_group()
    add_source(camera)
    camera.add_argument(
        "--camera", metavar="COMMAND", help="a program that writes one image to standard output"
    )
    add_size(parser)
    parser.add_argument("--wait", action="store_true", help="wait for a port that is not there yet")
    add_accept_rate(parser)
    add_served_options(parser)
    limits = parser.add_argument_group("limits", argument_default=argparse.SUPPRESS)
    limits.add_argument(
        "--lesson-timeout",
        dest="lesson_timeout_s",
        metavar="S",
        type=float,
        help="seconds after which an abandoned lesson is dropped (default 300)",
    )
    limits.add_argument("--max-image", metavar="B", help="largest image (default 4MiB)")
    limits.add_argument(
        "--max-budget", metavar="B", help="largest budget of an uploaded model (default: MODEL's)"
    )

    parser = add_command(commands, "c-client", c_client)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="where the two files go")
    parser.add_argument("--force", action="store_true", help="overwrite files that differ")

    for name, run in (("download", download), ("upload", upload)):
        parser = add_command(commands, name, run)
        parser.add_argument("file", metavar="FILE", type=Path, help="the model file on this side")
        add_port_options(parser, "the line", required=True)


def serve(args: argparse.Namespace) -> int:
    """Answer firmware, or another computer, on a serial port.

    It runs until it is interrupted, and outlasts a port that vanishes and comes back.
    """
    from .. import firmware_bridge

    start_logging()
    capture = None if args.camera is None else firmware_bridge.command_camera(args.camera)
    names = ("lesson_timeout_s", "max_image", "max_budget")
    with ExitStack() as stack:
        if args.source is not None:
            capture = stack.enter_context(open_camera(args)).capture
        firmware_bridge.serve(
            stack.enter_context(open_served(args)),
            args.port,
            baud=baud_rate(args),
            capture=capture,
            read_only=args.read_only,
            dtr=args.dtr,
            wait=args.wait,
            stop=stack.enter_context(stop_on_sigterm()),
            **{name: getattr(args, name) for name in names if name in args},
        )
    return Exit.DONE


def c_client(args: argparse.Namespace) -> int:
    """Write the C client, edge_cl.h and edge_cl.c, into a firmware project."""
    from ..firmware_bridge.c_client import write_c_client

    for path in write_c_client(args.folder, force=args.force):
        show(args, {"file": str(path)}, f"wrote {printable(path)}")
    return Exit.DONE


def download(args: argparse.Namespace) -> int:
    """Copy a served model to a new file. Run it again to resume."""
    with open_client(args) as client:
        return _transfer(args, client.download, "downloaded")


def upload(args: argparse.Namespace) -> int:
    """Replace a served model by a file, once that is verified. Run it again to resume."""
    with open_client(args) as client:
        return _transfer(args, client.upload, "uploaded")


def _transfer(
    args: argparse.Namespace,
    move: Callable[[Path, Callable[[int, int], None]], None],
    done: str,
) -> int:
    with new_bar(unit="B", unit_scale=True) as bar:

        def progress(so_far: int, total: int) -> None:
            bar.total = total
            bar.update(so_far - bar.n)

        move(args.file, progress)
    size = args.file.stat().st_size
    text = f"{done} {printable(args.file)} ({format_size(size)})"
    show(args, {"file": str(args.file), "file_bytes": size}, text)
    return Exit.DONE
