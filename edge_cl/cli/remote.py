"""`--port` in place of MODEL: the same commands on a model that is served elsewhere."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from ..decision import DEFAULT_ACCEPT_RATE
from ..errors import BadArgument
from ..learner import DEFAULT_KEEP_LIMIT, Learner
from .common import Commands, Run, add_command, add_learner_options, add_model_command, open_learner

if TYPE_CHECKING:
    from ..firmware_bridge import Client

Target: TypeAlias = "Learner | Client"

_SERVER_OPTIONS = {
    "extractor": None,
    "threads": None,
    "accept_rate": DEFAULT_ACCEPT_RATE,
    "allow_volatile": False,
    "keep_images": None,
    "keep_limit": DEFAULT_KEEP_LIMIT,
}


def has_port(argv: Sequence[str] | None) -> bool:
    """Asked before the real parser is built, because it decides whether MODEL is an argument.

    MODEL cannot simply be optional: argparse would take the first image or label for it.
    """
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--port", nargs="?", const="")
    return parser.parse_known_args(argv)[0].port is not None


def add_target_command(commands: Commands, name: str, run: Run) -> argparse.ArgumentParser:
    """A command on either MODEL or a served model. For a served one, `model` is None."""
    if commands.has_port:
        parser = add_command(commands, name, run)
        add_learner_options(parser)
        parser.set_defaults(model=None)
    else:
        parser = add_model_command(commands, name, run)
    add_port_options(parser, "use a served model, and leave MODEL out")
    return parser


def add_port_options(parser: argparse.ArgumentParser, title: str, required: bool = False) -> None:
    line = parser.add_argument_group(title)
    line.add_argument(
        "--port", metavar="URL", required=required, help="a device path or a pyserial URL"
    )
    line.add_argument("--baud", metavar="N", type=int, help="the line's rate (default 115200)")
    line.add_argument(
        "--dtr", action="store_true", help="raise DTR, without which some USB boards stay silent"
    )


def open_target(args: argparse.Namespace, *, read_only: bool = False) -> Target:
    if args.model is not None:
        return open_learner(args, read_only=read_only)
    for name, default in _SERVER_OPTIONS.items():
        if getattr(args, name) != default:
            option = f"--{name.replace('_', '-')}"
            raise BadArgument(f"{option} has no effect with --port; give it to `edge-cl serve`")
    return open_client(args)


def open_client(args: argparse.Namespace) -> "Client":
    from ..firmware_bridge import Client

    return Client(args.port, baud=baud_rate(args), dtr=args.dtr)


def baud_rate(args: argparse.Namespace) -> int:
    from ..firmware_bridge.protocol import DEFAULT_BAUD

    return DEFAULT_BAUD if args.baud is None else int(args.baud)
