"""`edge-cl report`."""

import argparse

from .common import Commands, Exit, add_model_command, show
from .remote import open_target


def register(commands: Commands) -> None:
    add_model_command(commands, "report", report)


def report(args: argparse.Namespace) -> int:
    """Show where the model's bytes go and how many classes are left."""
    with open_target(args, read_only=True) as learner:
        memory = learner.memory_report()
    show(args, memory.to_dict(), str(memory))
    return Exit.DONE
