"""Pictures taken on the server's side."""

import shlex
import shutil
import subprocess
from collections.abc import Callable

from ..errors import BadArgument, BadImage
from ..inputs.images import ImageLike

Capture = Callable[[], ImageLike]


def command_camera(command: str, timeout_s: float = 10) -> Capture:
    """Runs a program that writes one image to standard output, as `fswebcam -q -` does."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise BadArgument(f"cannot read the camera command {command!r}: {error}") from error
    if not words or not shutil.which(words[0]):
        raise BadArgument(f"the camera command {command!r} names no program that is installed")

    def capture() -> bytes:
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s
        )
        if done.returncode:
            last_words = done.stderr.decode(errors="replace").strip()[-200:]
            raise BadImage(f"{words[0]} ended with status {done.returncode}: {last_words}")
        return done.stdout

    return capture
