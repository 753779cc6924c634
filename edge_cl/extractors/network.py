"""An ONNX file run by onnxruntime."""

import ctypes
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import BadExtractor
from ..inputs.resizing import RESAMPLINGS, Resizer
from ..threads import renew_after_fork

RESAMPLE_KEY = "edge_cl.resample"
VIEWS_KEY = "edge_cl.views"
BATCH = 8  # images in one run; more take RAM, and are no faster


class Network:
    """Takes uint8 RGB pixels [n, height, width, 3] and gives features [n, dim]."""

    def __init__(self, path: Path, threads: int) -> None:
        self._path, self._threads = path, threads
        self._session = start_session(path, threads)
        renew_after_fork(self)
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        metadata = self._session.get_modelmeta().custom_metadata_map
        resample = metadata.get(RESAMPLE_KEY, "bilinear")
        match [(i.type, i.shape) for i in inputs], [(o.type, o.shape) for o in outputs]:
            case (
                [("tensor(uint8)", [_, int(height), int(width), 3])],
                [("tensor(float)", [_, int(dim)])],
            ) if resample in RESAMPLINGS:
                self.resizer, self.dim = Resizer(width, height, resample), dim
            case found:
                raise BadExtractor(
                    f"{str(path)!r} is not an extractor. One takes uint8 pixels [n, height, width, "
                    f"3], normalises them itself and gives float features [n, dim]; this file maps "
                    f"{found[0]} to {found[1]} after {resample} resizing"
                )
        try:
            self.views = json.loads(metadata.get(VIEWS_KEY, "null"))
        except ValueError as error:
            raise BadExtractor(f"the views that {str(path)!r} names are not valid") from error
        self._input, self._outputs = inputs[0].name, [outputs[0].name]
        self._batch = 1 if 1 in (inputs[0].shape[0], outputs[0].shape[0]) else BATCH

    def after_fork(self) -> None:
        """The session's threads are gone, and even freeing it would wait for them for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None

    def __call__(self, pixels: Array) -> Array:
        features: Array = self._run(pixels[None])[0]
        return features

    def many(self, crops: Sequence[Array]) -> list[Array]:
        batches = (
            crops[first : first + self._batch] for first in range(0, len(crops), self._batch)
        )
        features = [row for batch in batches for row in self._run(np.stack(batch))]
        if len(features) != len(crops):
            raise BadExtractor(f"{str(self._path)!r} does not give one vector for each image")
        return features

    def _run(self, batch: Array) -> Array:
        if self._session is None:
            self._session = start_session(self._path, self._threads)
        try:
            features: Array = self._session.run(self._outputs, {self._input: batch})[0]
        except Exception as error:  # onnxruntime's errors share no base class.
            raise BadExtractor(f"{str(self._path)!r} failed to run: {error}") from error
        return features


def start_session(model: Path | bytes, threads: int = 1) -> Any:
    # Imported late: vector models must work on boards that have no onnxruntime.
    try:
        import onnxruntime
    except ImportError as error:
        raise BadExtractor(f"an ONNX extractor needs onnxruntime: {error}") from error
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # no CPU used while idle
    # Long enough to bridge two layers. Unbounded, it took a third of the CPU in `predict_many`.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "50")
    options.enable_cpu_mem_arena = False  # no faster, and it never gives RAM back
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise BadExtractor(f"onnxruntime cannot load the graph: {error}") from error


# onnxruntime reads this once, when it is first imported by anyone in the process.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
