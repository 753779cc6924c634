"""The fresh process of `measure_ram`: `THREADS [EXTRACTOR]`, with a model on standard input."""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .arrays import Array
from .decision import DEFAULT_ACCEPT_RATE
from .extractors import Extractor
from .learner import Learner
from .methods import METHODS, SIZINGS
from .model.file_format import encode
from .storage.companion import vectors_for
from .storage.store import Store, parse

FRAME = 480, 640, 3
SKETCHED_IMAGES = 400  # beyond the method's sample; enough to fill the sketch


def resident_bytes(field: str = "VmRSS") -> int:
    """Or the peak, "VmHWM". On Linux, getrusage would count the parent's peak too."""
    if sys.platform == "linux":
        lines = Path("/proc/self/status").read_text().splitlines()
        return 1024 * int(dict(line.split(":", 1) for line in lines)[field].split()[0])
    import psutil

    memory = psutil.Process().memory_info()
    if field == "VmRSS":
        return int(memory.rss)
    if sys.platform == "win32":
        return int(memory.peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts bytes


def noise(extractor: Extractor, count: int) -> Iterator[Array]:
    """Frames, or vectors if that is what the extractor takes."""
    chance, shape = random.Random(0), FRAME if extractor.takes_images else (extractor.dim,)
    size = int(np.prod(shape))
    values = np.frombuffer(chance.randbytes(size), np.uint8)
    for _ in range(count):
        if extractor.takes_images:  # Rolling one frame is far cheaper than drawing a new one.
            yield np.roll(values, chance.randrange(size)).reshape(shape)
        else:
            yield np.frombuffer(chance.randbytes(size), np.uint8)


def main(threads: str, file: str | None = None) -> dict[str, int]:
    runtime = resident_bytes()
    extractor = Extractor.load(file, threads=int(threads)) if file else None
    if extractor:
        extractor.embed_one(next(noise(extractor, 1)))
    loaded = resident_bytes()
    model = parse(sys.stdin.buffer.read(), Path("the model"), SIZINGS)
    extractor = extractor or vectors_for(model)
    learner = Learner(Store(model, None, SIZINGS), extractor, "rgb", DEFAULT_ACCEPT_RATE)
    x = np.zeros(sum(model.widths), np.float32)
    for position in range(len(model.classes)):
        learner.predictor().scorer.scores(x[None], np.array([position]))
        learner.predictor().scorer.distances(x[None], position)
    for image in noise(extractor, 3 * bool(model.classes)):
        learner.predict(image)
    held, predicting = resident_bytes() - loaded, resident_bytes("VmHWM")

    count = METHODS[model.method].sample_size + SKETCHED_IMAGES
    label = model.labels[-1] if len(model.classes) == model.max_classes else None
    learner.learn_class(noise(extractor, count), label, if_exists="replace", steps=3)
    encode(learner.snapshot())
    return {
        "runtime_bytes": runtime,
        "extractor_bytes": loaded - runtime,
        "model_bytes": held,
        "predict_peak_bytes": predicting,
        "learn_peak_bytes": resident_bytes("VmHWM"),
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
