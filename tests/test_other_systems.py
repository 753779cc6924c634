"""A day's work under another Python: the oldest allowed packages, Windows or 32-bit ARM.

EDGE_CL_OTHER_PYTHON is the command that starts it. It needs edge-cl's base dependencies.
"""

import json
import os
import select
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from helpers import installed_copy, picture_folders, tiny_onnx

from edge_cl import Extractor, Learner
from edge_cl.export import default_extractor, export_extractor
from edge_cl.export.freezing import frozen
from edge_cl.export.presets import PRESETS
from edge_cl.firmware_bridge import serve

LABELS = ["bolt", "washer", "écrou"]


@pytest.fixture(scope="module")
def python_there(tmp_path_factory):
    if not (command := os.environ.get("EDGE_CL_OTHER_PYTHON", "").split()):
        pytest.skip("EDGE_CL_OTHER_PYTHON is not set; see docs/systems.md")
    site = installed_copy(tmp_path_factory.mktemp("site"))
    settings = {"cwd": site, "env": os.environ | {"PYTHONPATH": str(site)}, "input": ""}

    def run(*arguments, code=0):
        line = [*command, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True, errors="replace", **settings)
        assert done.returncode == code, done.stderr[-3000:]
        assert "FutureWarning" not in done.stderr
        return done.stdout if code == 0 else done.stderr

    return run


@pytest.fixture
def there(python_there):
    def run(*words):
        lines = python_there("-m", "edge_cl", *words, "--json").splitlines()
        return list(map(json.loads, lines))

    return run


@pytest.fixture
def train(tmp_path):
    return picture_folders(tmp_path / "train", LABELS, count=4)


def test_teaching_editing_and_evaluating(there, python_there, train, path, tmp_path):
    there("learn", path, train, "--extractor", default_extractor().path)
    there("rename", path, "washer", "ring")
    answers = there("predict", path, train)
    here = Learner.open(path).predict_many(train)
    assert [answer["label"] for answer in answers] == [answer.label for answer in here]
    assert [answer.nearest for answer in here[::4]] == ["bolt", "ring", "écrou"]
    there("evaluate", path, train, "--csv", tmp_path / "answers.csv")
    assert "écrou" in (tmp_path / "answers.csv").read_text()
    assert "is damaged, or none of" in python_there("-m", "edge_cl", "predict", path, path, code=1)
    assert sorted(file.suffix for file in tmp_path.glob("*.*")) == [".csv", ".ecl", ".onnx"]


def test_writers_at_once_lose_no_change(python_there, path, tmp_path):
    Learner.create(path, Extractor.vectors(8))
    script = (
        "import sys, numpy, edge_cl; learner = edge_cl.Learner.open(sys.argv[1])\n"
        "for n in range(15): learner.learn_class(numpy.random.rand(3, 8), f'{sys.argv[2]}{n}')"
    )
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: python_there("-c", script, path, name), "ab"))
    assert len(Learner.open(path).labels) == 30
    assert list(tmp_path.iterdir()) == [path]


def test_measuring_ram(there, tiny, path):
    Learner.create(path, tiny)
    ram = there("report", path, "--measure")[0]["ram"]
    assert 10**7 < ram["runtime_bytes"] < ram["predict_peak_bytes"] <= ram["learn_peak_bytes"] < 1e9


def test_a_client_of_a_server_here(there, tiny, train):
    learner, stop = Learner.create(None, tiny), threading.Event()

    def cable():  # Both ends of a socket:// port dial out, so something must join them.
        with first.accept()[0] as a, second.accept()[0] as b:
            while True:
                [source, *_], _, _ = select.select([a, b], [], [])
                if not (data := source.recv(4096)):
                    return
                (b if source is a else a).sendall(data)

    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        ours, theirs = (f"socket://127.0.0.1:{end.getsockname()[1]}" for end in (first, second))
        threading.Thread(target=cable, daemon=True).start()
        (
            server := threading.Thread(target=serve, args=(learner, ours), kwargs={"stop": stop})
        ).start()
        try:
            there("learn", "--port", theirs, train)
        finally:
            stop.set()
            server.join()
    assert learner.labels == LABELS


def test_what_is_exported_and_frozen_here_loads_there(python_there, train, tmp_path):
    newest = tiny_onnx()
    newest.ir_version, newest.opset_import[0].version = (
        onnx.IR_VERSION,
        onnx.defs.onnx_opset_version(),
    )
    newest.opset_import.add(domain="ai.onnx.ml", version=5)
    onnx.save(newest, tmp_path / "newest.onnx")
    files = [export_extractor(tmp_path / "newest.onnx", tmp_path / "0.onnx", views=True).path]
    files += [default_extractor(preset).path for preset in PRESETS]
    for number, extractor in enumerate(files[:2]):
        learner = Learner.create(None, extractor)
        for label in LABELS[:2]:
            learner.learn_class(train / label)
        files.append(tmp_path / f"frozen{number}.onnx")
        files[-1].write_bytes(frozen(learner))
    script = (
        "import sys, pathlib, numpy; from edge_cl.extractors.network import start_session\n"
        "for session in map(start_session, map(pathlib.Path, sys.argv[1:])):\n"
        "    shape = 1, *session.get_inputs()[0].shape[1:]\n"
        "    print(len(session.run(None, {'pixels': numpy.ones(shape, 'u1')})[0]))"
    )
    assert python_there("-c", script, *files).split() == ["1"] * len(files)
