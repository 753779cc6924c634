"""The project as a user installs it, away from the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import picture_folders

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_fresh_install_learns_and_predicts(route, tmp_path, accurate):
    source = tmp_path / "source"
    generated = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=generated)
    if route == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, source, cwd=tmp_path)
        package = next(tmp_path.glob("*.whl"))
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "test"]):
            run("git", *step, cwd=source)
        package = f"git+file://{source}"
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", "--no-compile", package, cwd=tmp_path)

    site = next(tmp_path.glob("env/lib/*/site-packages"))
    record = next(site.glob("edge_cl-*.dist-info")) / "RECORD"
    installed = {line.split("/")[0] for line in record.read_text().splitlines()}
    assert installed == {"edge_cl", record.parent.name, ".."}  # ".." is the command
    assert not any(
        (site / name).exists() for name in ("torch", "onnx", "huggingface_hub", "jinja2")
    )

    picture_folders(tmp_path / "train", ["a", "b"])
    run("env/bin/edge-cl", "learn", "m.ecl", "train", "--extractor", accurate.path, cwd=tmp_path)
    answer = run("env/bin/edge-cl", "predict", "m.ecl", "train/b/0.png", "--json", cwd=tmp_path)
    assert json.loads(answer)["label"] == "b"
    run("env/bin/edge-cl", "c-client", "firmware", cwd=tmp_path)
    assert "ecl_poll" in (tmp_path / "firmware/edge_cl.c").read_text()
    templates = "edge_cl/evaluation/templates"
    assert all((site / templates / file.name).exists() for file in (ROOT / templates).iterdir())


def test_quickstart(tmp_path):
    output = run(sys.executable, ROOT / "examples/quickstart.py", cwd=tmp_path)
    assert "bolt -> bolt\nwasher -> washer\ngear -> gear\nwrench -> None\n" in output


def test_vectors_need_neither_onnxruntime_nor_protobuf(tmp_path):
    script = """
import sys
sys.modules["onnxruntime"] = sys.modules["google"] = None
from edge_cl import Extractor, Learner
Learner.create("m.ecl", Extractor.vectors(3)).learn_class([[1, 2, 3], [1, 2, 4]], "a")
print(Learner.open("m.ecl").predict([1, 2, 3.5]).label)
"""
    assert run(sys.executable, "-c", script, cwd=tmp_path) == "a\n"
