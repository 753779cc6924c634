"""`edge-cl report`."""

import argparse

from ..errors import ExtractorMismatch
from ..extractors import Extractor
from ..inputs.sizes import parse_size
from ..learner import Learner
from ..methods import SIZINGS
from ..reports.memory import MemoryReport
from ..storage.store import load
from .common import Commands, Exit, print_error, show
from .remote import add_target_command, open_target


def register(commands: Commands) -> None:
    parser = add_target_command(commands, "report", report)
    parser.add_argument(
        "--measure", action="store_true", help="measure RAM in a fresh process, not estimate it"
    )
    parser.add_argument(
        "--max-flash", metavar="B", help="limit on the model, its copy in a save and the extractor"
    )
    parser.add_argument(
        "--max-ram", metavar="B", help="limit on the peak while learning; implies --measure"
    )


def report(args: argparse.Namespace) -> int:
    """Show what the model takes of flash and RAM, and how many classes are left.

    Limits are judged on the model when it is full. Past one, the exit code is 3.
    """
    limits = {"flash": args.max_flash, "RAM": args.max_ram}
    limits = {name: parse_size(limit) for name, limit in limits.items() if limit is not None}
    try:
        with open_target(args, read_only=True) as learner:
            if isinstance(learner, Learner):
                memory = learner.memory_report(measure=args.measure or "RAM" in limits)
            else:
                memory = learner.memory_report()
    except ExtractorMismatch as error:
        if args.extractor or args.measure or limits:  # Without it, a limit would pass too easily.
            raise
        model = load(args.model, SIZINGS)
        memory = MemoryReport.of(model, Extractor.vectors(model.dim))
        print_error(f"these figures leave out the extractor's flash and RAM: {error}")
    show(args, memory.to_dict(), str(memory))
    needs = {"flash": memory.full_flash_bytes, "RAM": memory.ram.full_learn_peak_bytes}
    over = [name for name, limit in limits.items() if needs[name] > limit]
    for name in over:
        print_error(
            f"when full it needs {needs[name]:,} bytes of {name}; the limit is {limits[name]:,}"
        )
    return Exit.OVER_LIMIT if over else Exit.DONE
