"""The C client, built for this computer and driven from Python."""

import subprocess
from pathlib import Path

from edge_cl.firmware_bridge.c_client import FOLDER
from edge_cl.firmware_bridge.protocol import NONE, Status, error_of

SOURCES = Path(__file__).parent / "c"
STRICT = ["-Wall", "-Wextra", "-Werror", "-Wpedantic", "-Wconversion", "-Wshadow"]
# Without -no-pie, AddressSanitizer can fail to start on kernels that randomise addresses widely.
SANITIZED = [
    "-no-pie",
    "-O1",
    "-g",
    "-fsanitize=address,undefined,bounds-strict",
    "-fno-sanitize-recover=all",
]


def build(name, folder, flags=SANITIZED):
    program = folder / name
    sources = [SOURCES / f"{name}.c", FOLDER / "edge_cl.c"]
    subprocess.run(
        ["gcc", "-std=c99", *STRICT, *flags, f"-I{FOLDER}", *sources, "-o", program], check=True
    )
    return program


class Died(Exception):
    """The client stopped in the middle of a call, as it was told to."""


class Firmware:
    """`firmware.begin("bolt")` runs `ecl_begin` to its end; see c/driver.c for the arguments."""

    def __init__(self, program, port, retry_ms=300, timeout_ms=10_000):
        self._process = subprocess.Popen(
            [program, port, str(retry_ms), str(timeout_ms)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def run(self, name, *arguments):
        """The status, the message and the fields of the result."""
        self._process.stdin.write(" ".join([name, *map(_word, arguments)]).encode() + b"\n")
        self._process.stdin.flush()
        if not (line := self._process.stdout.readline()):
            assert self._process.wait() == 0, "the C client crashed"
            raise Died
        status, message, *fields = map(_value, line.decode().split())
        return Status(status), message, fields

    def __getattr__(self, name):
        def call(*arguments):
            status, message, fields = self.run(name, *arguments)
            if status != Status.OK:
                raise error_of(status, f"{status.name}: {message}")
            return fields

        return call

    def teach(self, images, label, if_exists=0):
        self.begin(label, NONE, if_exists)
        for image in images:
            self.add(*described(image))
        return self.commit()

    def close(self):
        self._process.stdin.close()
        self._process.stdout.close()
        assert self._process.wait() == 0, "the C client crashed"


def described(image):
    return image.format, image.width, image.height, len(image.data), image.data


def _word(value):
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(int(value))
    return "x" + (value.encode() if isinstance(value, str) else value).hex()


def _value(word):
    if word == "-":
        return None
    if word[0] in "tb":
        data = bytes.fromhex(word[1:])
        return data.decode() if word[0] == "t" else data
    return float.fromhex(word) if "p" in word else int(word)
