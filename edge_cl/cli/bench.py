"""`edge-cl bench`."""

import argparse
import io
import platform
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

from PIL import Image

from ..arrays import Array
from ..learner import Learner
from .common import Commands, Exit, add_command, progress_bar, show

FRAME_SIZE = 640, 480
LESSON_IMAGES = 20
REPEATS = 60
FRAME_GAP_S = 0.033
NEW_CLASSES = 10


def register(commands: Commands) -> None:
    parser = add_command(commands, "bench", bench)
    parser.add_argument(
        "model", metavar="MODEL", type=Path, nargs="?", help="default: one of rendered parts"
    )
    parser.add_argument("--extractor", metavar="FILE", type=Path, help="ONNX extractor")
    parser.add_argument("--threads", metavar="N", type=int, help="cores to use (default: up to 4)")


def bench(args: argparse.Namespace) -> int:
    """Time predicting and learning on this machine, and measure their RAM.

    MODEL is not changed: the work is on a copy, beside it, so that saving is timed on its disk.
    """
    import numpy as np

    from ..demo import PARTS, photographs
    from ..ram_probe import noise

    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=args.model and args.model.parent, prefix=".") as folder:
        learner = _scratch_learner(args, Path(folder, "bench.ecl"))
        jpegs = []
        if learner.extractor.takes_images:
            frames = [part.resize(FRAME_SIZE) for part in photographs("gear", LESSON_IMAGES, rng)]
            inputs, jpegs = list(map(np.asarray, frames)), list(map(_jpeg, frames))
            for part in progress_bar(
                list(PARTS)[: NEW_CLASSES * (not args.model)], NEW_CLASSES, "teaching"
            ):
                learner.learn_class(photographs(part, 5, rng), part)
        else:
            inputs = list(noise(learner.extractor, LESSON_IMAGES))
        label = learner.labels[-1] if learner.labels else "bench"
        times = {
            "learn_20": _median_ms(
                lambda: learner.learn_class(inputs, label, if_exists="replace"), 3
            ),
            "predict": _median_ms(lambda: learner.predict(inputs[0]), REPEATS),
            "predict_many": _median_ms(lambda: learner.predict_many(inputs), 3) / len(inputs),
        }
        if jpegs:
            times["predict_jpeg"] = _median_ms(lambda: learner.predict(jpegs[0]), REPEATS)
            paced = [_paced_ms(learner, frame) for frame in islice(cycle(inputs), REPEATS)]
            times["paced"], times["paced_slowest"] = statistics.median(paced), max(paced)
        ram = learner.memory_report(measure=True).ram
        setting = {
            "machine": platform.machine(),
            "threads": learner.extractor.threads,
            "classes": len(learner.labels),
        }

    peaks = {"predict_peak_bytes": ram.predict_peak_bytes, "learn_peak_bytes": ram.learn_peak_bytes}
    names = {
        "paced": "predict, at a camera's pace",
        "paced_slowest": f"  the slowest of {REPEATS}",
        "predict": "predict, back to back",
        "predict_jpeg": "predict, from a JPEG",
        "predict_many": "predict_many, each",
        "learn_20": f"learn_class of {LESSON_IMAGES}, saved",
    }
    lines = [", ".join(f"{name} {value}" for name, value in setting.items())]
    lines[0] += "; frames of {}x{}".format(*FRAME_SIZE) if jpegs else ""
    lines += [f"{text:<28}{times[key]:>9.2f} ms" for key, text in names.items() if key in times]
    lines += [
        f"{'peak RAM, ' + work:<28}{size / 2**20:>9.1f} MiB"
        for work, size in zip(("predicting", "learning"), peaks.values(), strict=True)
    ]
    show(args, setting | {f"{key}_ms": ms for key, ms in times.items()} | peaks, "\n".join(lines))
    return Exit.DONE


def _scratch_learner(args: argparse.Namespace, path: Path) -> Learner:
    if args.model is None:
        from ..export import default_extractor

        extractor = args.extractor or default_extractor()
        return Learner.create(path, extractor, threads=args.threads, allow_volatile=True)
    with Learner.open(
        args.model, args.extractor, read_only=True, threads=args.threads, allow_volatile=True
    ) as original:
        original.save_copy(path, copy_extractor=False)
        return Learner.open(path, original.extractor, allow_volatile=True)


def _jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _paced_ms(learner: Learner, frame: Array) -> float:
    """After a pause and on a fresh copy, as a camera gives a frame, so that caches are cold."""
    time.sleep(FRAME_GAP_S)
    fresh = frame.copy()
    return _median_ms(lambda: learner.predict(fresh), 1)


def _median_ms(work: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return 1000 * statistics.median(once() for _ in range(repeats))
