"""What a run touches, seen from the kernel so that onnxruntime's native code counts too."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import picture_folders

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

CHANGES = re.compile(
    r"^\d+ +(creat|mkdir|mknod|rename|link|symlink|unlink|rmdir|truncate|f?chmod|[fl]?chown|utime"
    r"|open.*O_(WRONLY|RDWR|CREAT|TRUNC))"
)


def traced(folder, *arguments):
    """The network calls of a Python process, and the paths that it changes."""
    log, home = folder / "trace", folder / "home"
    home.mkdir(exist_ok=True)
    strace = [shutil.which("strace"), "-f", "-s", "4096", "-e", "trace=%network,%file", "-o", log]
    subprocess.run(
        [*strace, sys.executable, "-B", *arguments],
        env={"HOME": str(home), "PYTHONPATH": os.environ.get("PYTHONPATH", "")},
        cwd=home,
        check=True,
    )
    calls = log.read_text().splitlines()
    changed = {Path(p) for c in calls if CHANGES.match(c) for p in re.findall(r'"(.*?)"', c)}
    return [call for call in calls if re.match(r"\d+ +socket", call)], changed


def test_learning_and_predicting_open_no_socket_and_write_only_beside_the_model(tmp_path, tiny):
    train = picture_folders(tmp_path / "train", ["bolt", "nut"])
    (folder := tmp_path.resolve() / "models").mkdir()
    model = folder / "parts.ecl"
    sockets, changed = traced(
        tmp_path, "-m", "edge_cl", "learn", model, train, "--extractor", tiny.path
    )
    assert (sockets, {path.parent for path in changed}) == ([], {folder})
    assert traced(tmp_path, "-m", "edge_cl", "predict", model, train) == ([], set())


def test_the_trace_sees_sockets_and_writes(tmp_path):
    sockets, changed = traced(tmp_path, "-c", "import socket; socket.socket(); open('x', 'w')")
    assert (len(sockets), changed) == (1, {Path("x")})
