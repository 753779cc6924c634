"""The peak resident memory of a process that uses a model, estimated or measured."""

import sys
from dataclasses import dataclass, replace

from ..errors import Unsupported
from ..extractors import Extractor
from ..methods import METHODS
from ..model.file_format import encode, file_bytes
from ..model.state import Model

MB = 10**6
# Measured on x86-64 Linux with CPython 3.14.
RUNTIME_BYTES = 42 * MB
ONNXRUNTIME_BYTES = 32 * MB  # with a 640×480 frame and its copies
BYTES_PER_EXTRACTOR_BYTE = 3.5


@dataclass(frozen=True)
class Ram:
    """For a process that does nothing else. The first three add up to its usual size."""

    source: str  # "estimated" or "measured"
    runtime_bytes: int  # Python, NumPy, Pillow and edge-cl
    extractor_bytes: int  # onnxruntime and the network
    model_bytes: int  # with every class unpacked
    predict_peak_bytes: int
    learn_peak_bytes: int
    # With `max_classes` classes: the peaks above plus an estimate of the growth.
    full_predict_peak_bytes: int
    full_learn_peak_bytes: int


def estimate_ram(model: Model, extractor: Extractor) -> Ram:
    network = ONNXRUNTIME_BYTES + int(BYTES_PER_EXTRACTOR_BYTE * extractor.file_bytes)
    network *= extractor.path is not None  # What a user's function takes is not known.
    held, predicting, learning = _model_ram(model, full=False)
    base = RUNTIME_BYTES + network
    full = (base + peak for peak in _model_ram(model, full=True)[1:])
    return Ram("estimated", RUNTIME_BYTES, network, held, base + predicting, base + learning, *full)


def measure_ram(model: Model, extractor: Extractor) -> Ram:
    """In a fresh process, which gets a copy of the model and writes nothing."""
    import json
    import subprocess

    if extractor.takes_images and not extractor.path:
        raise Unsupported("RAM is measured in a fresh process, which cannot call your function")
    arguments = [str(extractor.threads), *([str(extractor.path)] if extractor.path else [])]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "edge_cl.ram_probe", *arguments],
        input=encode(model),
        capture_output=True,
        check=False,
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unsupported(f"measuring RAM failed with code {done.returncode}: {reason}")
    found, guess = json.loads(done.stdout), estimate_ram(model, extractor)
    return replace(
        guess,
        source="measured",
        **found,
        full_predict_peak_bytes=found["predict_peak_bytes"]
        + (guess.full_predict_peak_bytes - guess.predict_peak_bytes),
        full_learn_peak_bytes=found["learn_peak_bytes"]
        + (guess.full_learn_peak_bytes - guess.learn_peak_bytes),
    )


def _model_ram(model: Model, full: bool) -> tuple[int, int, int]:
    """What the model holds, and the most that it adds while predicting and while learning."""
    sizing = METHODS[model.method].sizing
    stored = sizing.max_file_bytes(model) if full else file_bytes(model)
    use = sizing.ram(model, full)
    held = stored + use.unpacked_bytes
    # A save holds the file's old and new bytes.
    return held, held + use.predict_bytes, held + use.learn_bytes + 2 * stored
