"""The `edge-cl` command. Each module here adds its commands to the parser."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..errors import BadArgument, BudgetExceeded, EdgeCLError
from . import (
    bench,
    calibrate,
    demo,
    edit,
    evaluate,
    export,
    freeze,
    learn,
    migrate,
    plan,
    predict,
    remote,
    report,
    serve,
    station,
    train,
)
from .common import Commands, Exit, print_error

_EPILOG = """exit codes:
  0  done
  1  failed, wholly or for some images; the cause is on standard error
  2  wrong usage
  3  over a budget or a limit

Start with `edge-cl demo`. `edge-cl COMMAND --help` explains a command."""


def main(argv: Sequence[str] | None = None) -> int:
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # closed, as by `>&-`
            setattr(sys, stream, open(os.devnull, "w"))  # noqa: PTH123, SIM115
    warnings.filterwarnings("ignore", module="PIL")  # What matters of them is refused by name.
    parser = argparse.ArgumentParser(
        prog="edge-cl",
        description="Learn image classes one at a time, inside a byte budget.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"edge-cl {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands = Commands(subparsers, remote.has_port(argv))
    for module in (
        demo,
        plan,
        learn,
        predict,
        evaluate,
        calibrate,
        report,
        edit,
        migrate,
        bench,
        export,
        train,
        freeze,
        station,
        serve,
    ):
        module.register(commands)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a label's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; keep the interpreter's last flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILED
    except (EdgeCLError, OSError) as error:
        print_error(str(error))
        if isinstance(error, BudgetExceeded):
            return Exit.OVER_LIMIT
        return Exit.USAGE if isinstance(error, BadArgument) else Exit.FAILED
    except KeyboardInterrupt:
        print_error("interrupted; what was reported as learned is saved")
        return Exit.INTERRUPTED
    return code
