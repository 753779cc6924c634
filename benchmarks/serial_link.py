"""What the serial link costs: throughput on a paced line, and round trips against local calls.

The server is `edge-cl serve` in a process of its own, behind two ptys. Needs gcc.
"""

import io
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import numpy as np

from edge_cl import Extractor, Learner
from edge_cl.demo import PARTS, photographs
from edge_cl.export import default_extractor
from edge_cl.firmware_bridge import Client, Format, WireImage
from tests.support.bridge_firmware import Firmware, build, described
from tests.support.bridge_line import Line

from .data import print_table

BAUDS = (115_200, 921_600)
ADAPTER_LATENCY_S = 0.016  # the default of FTDI's USB adapters
TRANSFER_S = 4
LESSON_IMAGES = 10


@contextmanager
def served(model: Path, baud: int | None, latency_s: float = 0) -> Iterator[str]:
    """The client's port."""
    with Line(model.parent, baud, latency_s) as line:
        options = ["--port", line.server_port, "--baud", str(baud or BAUDS[-1]), "--threads", "1"]
        command = [sys.executable, "-m", "edge_cl", "serve", model, *options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                yield line.client_port
            finally:
                server.terminate()


def median_s(call: Callable[[], object], runs: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(runs))


def throughput(folder: Path, driver: Path, baud: int, latency_s: float) -> list[str]:
    """Payload bytes over the whole call's time, as a share of baud / 10."""
    size, rng = TRANSFER_S * baud // 10, np.random.default_rng(0)
    model, copy, extractor = folder / "vectors.ecl", folder / "copy.ecl", Extractor.vectors(1024)
    learner = Learner.create(model, extractor, budget=size, max_classes=12)
    for _ in range(12):
        learner.learn_class(rng.gamma(2, size=(40, 1024)))
    payload = rng.bytes(size)

    def share(size_bytes: int, call: Callable[[], object]) -> str:
        return f"{size_bytes / median_s(call, 1) / (baud / 10):.1%}"

    with served(model, baud, latency_s) as port:
        with Client(port, baud=baud) as client:
            download = share(model.stat().st_size, lambda: client.download(copy))
            client.rename("class-0", "changed")
            upload = share(copy.stat().st_size, lambda: client.upload(copy))
        with closing(Firmware(driver, port, retry_ms=1000)) as firmware:
            firmware.hello()
            return [download, upload, share(size, lambda: firmware.piece(size, 0, payload))]


def jpegs(part: str, number: int, rng: np.random.Generator) -> Iterator[bytes]:
    for photo in photographs(part, number, rng):
        file = io.BytesIO()
        photo.resize((320, 240)).save(file, "JPEG", quality=85)
        yield file.getvalue()


def round_trips(folder: Path, driver: Path) -> None:
    rng, model, parts = np.random.default_rng(0), folder / "parts.ecl", list(PARTS)
    learner = Learner.create(model, default_extractor(), threads=1)
    for part in parts[:5]:
        learner.learn_class(jpegs(part, LESSON_IMAGES, rng), part)
    images, lessons = list(jpegs(parts[5], LESSON_IMAGES, rng)), count()
    frame = described(WireImage(Format.JPEG, images[0]))

    def times(side: Learner | Client) -> list[str]:
        assert side.predict(images[0]) == learner.predict(images[0])
        predict_s = median_s(lambda: side.predict(images[0]), 21)
        learn_s = median_s(lambda: side.learn_class(images, f"new {next(lessons)}"), 3)
        return [f"{1000 * predict_s:.1f}", f"{1000 * learn_s:.0f}"]

    start = model.read_bytes()
    rows = [["local", *times(learner), ""]]
    for baud in (None, *reversed(BAUDS)):
        learner.restore(start)
        with served(model, baud) as port:
            with closing(Firmware(driver, port, retry_ms=1000)) as firmware:
                firmware.hello()
                c_ms = 1000 * median_s(lambda: firmware.predict(*frame), 21)
            with Client(port, baud=baud or BAUDS[-1]) as client:
                rows.append(
                    [f"{baud:,} baud" if baud else "unpaced", *times(client), f"{c_ms:.1f}"]
                )
    sizes = f"{len(images[0]):,} B to predict, {sum(map(len, images)):,} B to learn"
    print(f"Medians in ms; 320x240 JPEG, {sizes}")
    print_table(["Line", "predict", f"learn {LESSON_IMAGES} images", "predict from C"], rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        driver = build("driver", Path(scratch), ["-O2"])

        def row(baud: int, latency_s: float) -> list[str]:
            shares = throughput(Path(tempfile.mkdtemp(dir=scratch)), driver, baud, latency_s)
            return [f"{baud:,}", f"{1000 * latency_s:.0f} ms", *shares]

        rows = [row(baud, latency_s) for latency_s in (0, ADAPTER_LATENCY_S) for baud in BAUDS]
        print_table(["Baud", "Adapter latency", "Download", "Upload", "Image from C"], rows)
        round_trips(Path(scratch), driver)


if __name__ == "__main__":
    main()
