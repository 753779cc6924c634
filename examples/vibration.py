"""Feature vectors from another sensor: the states of a motor, from a simulated accelerometer.

No network is involved, so this needs no download and no onnxruntime.

    python examples/vibration.py motor.ecl
"""

import sys

import numpy as np
from numpy.typing import NDArray

from edge_cl import Extractor, Learner
from edge_cl.evaluation import evaluate

RATE_HZ, WINDOW, BANDS = 2048, 1024, 64
SHAFT_HZ = 49
# The strength of each tone, by its multiple of the shaft's speed.
STATES: dict[str, dict[float, float]] = {
    "healthy": {1: 1.0, 2: 0.2},
    "unbalanced": {1: 4.0, 2: 0.2},
    "misaligned": {1: 1.0, 2: 1.5, 3: 0.7},
    "worn bearing": {1: 1.0, 2: 0.2, 5.4: 0.8, 10.8: 0.6},
}
TAUGHT = ("healthy", "unbalanced", "misaligned")
rng = np.random.default_rng(0)


def read_window(state: str) -> NDArray[np.float64]:
    """Put your sensor here."""
    turns = SHAFT_HZ * rng.normal(1, 0.02) * np.arange(WINDOW) / RATE_HZ + rng.random()
    tones = [size * np.sin(2 * np.pi * order * turns) for order, size in STATES[state].items()]
    return np.asarray(sum(tones) + rng.normal(0, 0.3, WINDOW))


def features(window: NDArray[np.float64]) -> NDArray[np.float64]:
    """Amplitude by band. Vectors are brought to unit length, so only their shape counts."""
    power = np.abs(np.fft.rfft(window * np.hanning(WINDOW))[1:]) ** 2
    return np.asarray(np.sqrt(power.reshape(BANDS, -1).sum(axis=1)))


def record(state: str, windows: int) -> list[NDArray[np.float64]]:
    return [features(read_window(state)) for _ in range(windows)]


path = sys.argv[1] if len(sys.argv) > 1 else "motor.ecl"
# Change the id whenever `features` changes: a model then refuses the new vectors.
sensor = Extractor.vectors(BANDS, id="band amplitudes, version 1")

with Learner.create(path, sensor, budget="16KiB", max_classes=8) as learner:
    for state in TAUGHT:
        learner.learn_class(record(state, 60), label=state)

with Learner.open(path, sensor, read_only=True) as learner:
    for state in STATES:
        print(f"{state} -> {learner.predict(features(read_window(state))).label}")
    total = evaluate(learner, {state: record(state, 100) for state in STATES}).total
    print(f"accuracy {total.accuracy:.0%}, untaught rejected {total.untaught_rejected:.0%}")
