"""`--port` in place of MODEL: the same commands on a model that is served elsewhere."""

import argparse
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from ..errors import BadArgument
from ..learner import DEFAULT_ACCEPT_RATE, Learner
from .common import Commands, open_learner

if TYPE_CHECKING:
    from ..firmware_bridge import Client

Target: TypeAlias = "Learner | Client"

_COMMANDS = ("learn", "predict", "labels", "forget", "rename", "report")
_PORT_OPTION = re.compile(r"--p(o|or|ort)?(=|$)")  # argparse takes abbreviations
_SERVED = "the served model"
_SERVER_OPTIONS = {
    "extractor": None,
    "threads": None,
    "accept_rate": DEFAULT_ACCEPT_RATE,
    "allow_volatile": False,
}


def register(commands: Commands) -> None:
    for name in _COMMANDS:
        add_port_options(commands.choices[name], "use a served model, and leave MODEL out")


def add_port_options(parser: argparse.ArgumentParser, title: str, required: bool = False) -> None:
    line = parser.add_argument_group(title)
    line.add_argument(
        "--port", metavar="URL", required=required, help="a device path or a pyserial URL"
    )
    line.add_argument("--baud", metavar="N", type=int, help="the line's rate (default 115200)")
    line.add_argument(
        "--dtr", action="store_true", help="raise DTR, without which some USB boards stay silent"
    )


def with_model(argv: Sequence[str]) -> list[str]:
    """Fill MODEL's place: were it optional, argparse would take the first image for it."""
    words = list(argv)
    options = words[: words.index("--")] if "--" in words else words
    if words and words[0] in _COMMANDS and any(map(_PORT_OPTION.match, options)):
        words.insert(1, _SERVED)
    return words


def is_served(args: argparse.Namespace) -> bool:
    return str(args.model) == _SERVED


def open_target(args: argparse.Namespace, *, read_only: bool = False) -> Target:
    if not is_served(args):
        return open_learner(args, read_only=read_only)
    for name, default in _SERVER_OPTIONS.items():
        if getattr(args, name) != default:
            option = f"--{name.replace('_', '-')}"
            raise BadArgument(f"{option} has no effect with --port; give it to `edge-cl serve`")
    return open_client(args)


def open_client(args: argparse.Namespace) -> "Client":
    from ..firmware_bridge import Client

    return Client(args.port, baud=baud_of(args), dtr=args.dtr)


def baud_of(args: argparse.Namespace) -> int:
    from ..firmware_bridge.protocol import DEFAULT_BAUD

    return DEFAULT_BAUD if args.baud is None else int(args.baud)
