"""A frozen model under each runtime: how often it answers as `predict` does, and how fast."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from edge_cl import Learner
from edge_cl.export import default_extractor
from edge_cl.export.freezing import frozen
from edge_cl.extractors.network import start_session

from .data import argument_parser, image_paths, print_table, teach

sys.modules["openvino_telemetry"] = None  # OpenVINO then reports to nobody.
import openvino  # noqa: E402


def under_onnxruntime(data, outputs):
    session = start_session(data)
    return lambda x: session.run(outputs, {"pixels": x})


def under_openvino(data, outputs):
    core, settings = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
    model = core.compile_model(
        core.read_model(data), "CPU", settings | {"INFERENCE_NUM_THREADS": 1}
    )
    return lambda x: [found[name] for found in [model(x)] for name in outputs]


def under_opencv(data, outputs):
    network = cv2.dnn.readNetFromONNX(np.frombuffer(data, np.uint8))

    def run(x):
        network.setInput(x)
        return [found.copy() for found in network.forward(outputs)]

    return run


def rows(data: Path) -> Iterator[list[object]]:
    cv2.setNumThreads(1)
    task = image_paths(data).task(shots=20)
    learner = teach(Learner.create(None, default_extractor(), threads=1), task.lessons)
    embedded = list(map(learner.extractor.embed_one, task.x))
    answers = (learner.predictor()(each.features) for each in embedded)
    expected = [(-1 if p.label is None else p.class_id, int(p.nearest)) for p in answers]
    portable = frozen(learner)
    for name, runtime, file in (
        ("onnxruntime, `--integer`", under_onnxruntime, frozen(learner, integer=True)),
        ("onnxruntime", under_onnxruntime, portable),
        ("OpenVINO", under_openvino, portable),
        ("OpenCV DNN", under_opencv, portable),
    ):
        run, found, times = runtime(file, ["class_id", "nearest"]), [], []
        for each in embedded:
            start = time.process_time()
            found.append(tuple(column.item() for column in run(each.source[None])))
            times.append(time.process_time() - start)
        same = sum(ours == theirs for ours, theirs in zip(found, expected, strict=True))
        yield [name, len(file) / 2**20, f"{same} of {len(found)}", 1000 * float(np.median(times))]


if __name__ == "__main__":
    folder = argument_parser(__doc__).parse_args().data / "meter"
    print_table(["Runtime", "File, MiB", "Same answer", "ms"], rows(folder))
