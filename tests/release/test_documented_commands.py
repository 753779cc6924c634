"""The `edge-cl` command as the README and docs of release 0.1.0 show it.

Users' scripts are written like this. These tests pass on that release, and must pass unchanged
on every later one.
"""

import csv
import shlex
import subprocess
import sys
from pathlib import Path

import documented
import pytest
from documented import assert_evaluation, assert_fields, assert_report, names
from helpers import picture_folders, tiny_onnx

from edge_cl import Extractor
from edge_cl.cli import main
from edge_cl.model.file_format import decode


@pytest.fixture
def sh(run, tmp_path, monkeypatch, tiny):
    """Runs a command line in a folder that has train/, test/ and a small extractor.onnx."""
    monkeypatch.chdir(tmp_path)
    picture_folders(tmp_path / "train", ["bolt", "nut"], count=16)
    picture_folders(tmp_path / "test", ["bolt", "nut", "other things"], count=3, seed=1)
    Path("extractor.onnx").symlink_to(tiny.path)
    return lambda line, code=0: run(*shlex.split(line), code=code)[0]


@pytest.fixture
def model(sh):
    sh("learn parts.ecl train/ --extractor extractor.onnx --budget 256KiB --max-classes 20")


def test_learn_and_predict(sh):
    sh("learn parts.ecl train/ --budget 256KiB --max-classes 20")
    sh("learn parts.ecl test/bolt --label bolt --replace --threads 1 --allow-volatile")
    (answer,) = sh("predict parts.ecl test/nut/0.png --json")
    assert_fields(answer, documented.PREDICTION)
    assert answer["nearest"] == "nut"
    answers = sh("predict parts.ecl test/nut test/bolt/0.png --among bolt --accept-rate 1 --json")
    assert [answer["label"] for answer in answers] == ["bolt"] * 4
    sh("learn b.ecl train --extractor extractor.onnx --method residual --region 0.2 0 0.8 1")


def test_exit_codes(sh, model):
    sh("predict absent.ecl test", code=1)
    sh("resize parts.ecl --budget much", code=2)
    sh("report parts.ecl --max-flash 1kB", code=3)


def test_the_life_of_a_class(sh, model):
    Path("source.ecl").write_bytes(Path("parts.ecl").read_bytes())
    sh("merge parts.ecl source.ecl")
    sh("forget parts.ecl bolt")
    sh("rename parts.ecl nut cap")
    sh("resize parts.ecl --budget 128KiB --max-classes 5")
    assert sh("labels parts.ecl --json") == [{"label": "cap", "class_id": 1}]


def test_report(sh, model):
    (report,) = sh("report parts.ecl --json")
    assert_report(report)
    assert report["ram"]["source"] == "estimated"
    (report,) = sh("report parts.ecl --measure --max-flash 4MB --max-ram 512MiB --json")
    assert report["ram"]["source"] == "measured"


def test_evaluate(sh, model):
    Path("test/bolt/torn.png").write_bytes(b"torn")
    files = "--html parts.html --csv classes.csv --images-csv images.csv"
    limits = "--min-accuracy 0.9 --min-class-accuracy 90% --min-accepted 0.9 --min-rejected 0"
    (result,) = sh(f"evaluate parts.ecl test/ --accept-rate 1 {files} {limits} --json", code=1)
    assert_evaluation(result)
    assert_fields(result["unreadable"][0], names("image folder error"))
    assert "other things" in Path("parts.html").read_text()
    classes, images = (
        list(csv.DictReader(Path(file).read_text().splitlines()))
        for file in ("classes.csv", "images.csv")
    )
    assert_fields(classes[0], documented.CLASS_RATES | names("label class_id images unreadable"))
    assert_fields(images[0], names("image folder outcome label nearest confidence novelty error"))
    assert {row["outcome"] for row in images} == {"right", "untaught_accepted", "unreadable"}


def test_plan(sh):
    sh("plan --classes 20")
    sh("plan --classes 8 --dim 64 --method factorized_coupling")
    sh("plan --classes 20 --budget 1kB", code=3)
    (sized,) = sh("plan --classes 20 --budget 64KiB --budget 256KiB --json")
    assert_fields(sized, documented.COMPARISON)
    assert_fields(sized["budgets"][1], documented.BUDGET)
    assert_fields(sized["budgets"][1]["plan"], documented.PLAN)
    small = "--extractor extractor.onnx --budget 16KiB"
    sh(f"plan train/ --html curve.html {small}")
    assert "<svg" in Path("curve.html").read_text()
    (measured,) = sh(f"plan train --test test --max-classes 20 --region 0.2 0 0.8 1 {small} --json")
    assert_fields(measured["budgets"][0]["measured"], documented.TALLY)


def test_freeze(sh):
    sh("export fast -o fast.onnx")
    sh("learn parts.ecl test/ --extractor fast.onnx")
    line = "freeze parts.ecl -o parts.onnx --frame 640x480 --accept-rate 0.9 --check test/ --json"
    (done,) = sh(line)
    assert_fields(done, documented.FROZEN)
    assert (done["input"], done["input_shape"][1:], done["checked"]) == ("pixels", [480, 640, 3], 9)


def test_export(sh):
    sh("export default -o default.onnx")
    sh("export accurate -o accurate.onnx")
    sh("export fast -o narrow.onnx --width 8 --narrow-by select --images train/")
    sh("export fast -o mine.onnx --calibrate train/nut")
    assert "pooled" in sh("export extractor.onnx --list-layers")
    floats = tiny_onnx()
    floats.graph.input[0].type.tensor_type.elem_type = 1  # float32
    Path("classifier.onnx").write_bytes(floats.SerializeToString())
    stated = "--mean 0.485 0.456 0.406 --std 0.229 0.224 0.225 --color-order bgr --resample bicubic"
    sh(f"export classifier.onnx -o own.onnx {stated} --size 32x32 --layer pooled")
    widths = [Extractor.load(f"{name}.onnx").dim for name in ("accurate", "narrow", "mine", "own")]
    assert widths == [960, 8, 1280, 16]


def test_train_and_adapt(sh):
    pytest.importorskip("torch", reason="needs the [torch] extra")
    both = "--epochs 1 --seed 1 --region 0 0 1 1"
    sh(f"train train/ -o mine.onnx --architecture glow --size 8 {both}")
    sh(f"adapt mine.pt train/ -o field.onnx --distillation 0 --learning-rate 0.0001 {both}")
    assert all(Path(name).exists() for name in ("field.onnx", "field.pt"))


def test_bench(sh, model):
    assert "peak RAM" in sh("bench parts.ecl --threads 1")
    assert "peak RAM" in sh("bench --extractor extractor.onnx")


@pytest.mark.parametrize(
    ("command", "options"),
    [("demo", ""), ("train", "--bfloat16"), ("adapt", "--bfloat16 --size"), ("labels", "--dtr")],
)
def test_what_is_too_slow_to_run_here_or_needs_hardware_is_offered(command, options, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert_fields(capsys.readouterr().out.split(), names(f"--json {options}"))


def test_the_bridge(sh, bench):
    sh("c-client src/")
    assert {"edge_cl.h", "edge_cl.c"} <= {file.name for file in Path("src").iterdir()}
    serve = f"""serve parts.ecl --port {bench.line.server_port} --baud 921600 --wait --create
        --extractor extractor.onnx --budget 64KiB --camera 'cat test/nut/0.png' --accept-rate 1
        --lesson-timeout 60 --max-image 1MiB --max-budget 1MiB"""
    command, port = [sys.executable, "-m", "edge_cl"], f"--port {bench.line.client_port}"
    with subprocess.Popen([*command, *shlex.split(serve)], stderr=subprocess.PIPE) as server:
        try:
            assert b"serving" in server.stderr.readline()
            sh(f"learn {port} train/")
            (answer,) = sh(f"predict {port} test/nut/0.png --json")
            assert_fields(answer, documented.PREDICTION)
            sh(f"download {port} backup.ecl")
            sh(f"forget {port} bolt")
            sh(f"rename {port} nut cap")
            assert sh(f"labels {port} --baud 921600") == "1\tcap\n"
            assert_report(*sh(f"report {port} --json"))
            sh(f"upload {port} backup.ecl")
        finally:
            server.terminate()
    assert server.returncode == 0
    served, backup = (decode(Path(name).read_bytes()) for name in ("parts.ecl", "backup.ecl"))
    assert (served.classes, served.shared) == (backup.classes, backup.shared)
    assert served.revision > backup.revision
    sh("serve parts.ecl --port absent --read-only --dtr", code=1)
