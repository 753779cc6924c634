"""A memory figure is a tested claim."""

import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import cluster, taught

from edge_cl import Learner
from edge_cl.cli import main
from edge_cl.demo import PARTS, photographs
from edge_cl.methods import METHODS

# A user's program, which shares no code with the report's own probe.
PROGRAM = """
import os, re, sys, numpy, edge_cl
def peak():
    print(1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
learner = edge_cl.Learner.open(sys.argv[1])
shape = (480, 640, 3) if learner.extractor.takes_images else (learner.extractor.dim,)
def frame():
    return numpy.frombuffer(os.urandom(int(numpy.prod(shape))), numpy.uint8).reshape(shape)
for label in learner.labels:
    learner.predict(frame(), among=[label])
peak()
learner.learn_class((frame() for _ in range(600)), "one more")
peak()
"""


def real_peaks(path):
    output = subprocess.check_output([sys.executable, "-P", "-c", PROGRAM, path])
    return list(map(int, output.split()))


def teach_up_to(learner, classes):
    rng = np.random.default_rng(0)
    for kind in range(len(learner.labels), classes):
        if learner.extractor.takes_images:
            learner.learn_class(photographs(list(PARTS)[kind % len(PARTS)], 6, rng))
        else:
            learner.learn_class(cluster(kind, 40, dim=learner.extractor.dim))


@pytest.mark.parametrize("features", ["images", "vectors"])
def test_ram_figures_are_within_a_tenth_of_a_fresh_process(path, camera, features):
    if features == "images":
        learner = Learner.create(path, camera, max_classes=30, budget="512KiB")
    else:
        learner = taught(path, classes=0, dim=512, max_classes=30)
    teach_up_to(learner, 5)
    early = [learner.memory_report(measure=measure).ram for measure in (False, True)]
    assert [ram.source for ram in early] == ["estimated", "measured"]
    learner.save_copy(path.with_name("early.ecl"))
    real = real_peaks(path.with_name("early.ecl"))
    for ram in early:
        assert [ram.predict_peak_bytes, ram.learn_peak_bytes] == pytest.approx(real, rel=0.1)
    teach_up_to(learner, 29)
    real = np.maximum(real, real_peaks(path)).tolist()
    for ram in early:
        foreseen = [ram.full_predict_peak_bytes, ram.full_learn_peak_bytes]
        assert foreseen == pytest.approx(real, rel=0.1)


def test_flash_figures_are_the_sizes_of_the_files(path, tiny):
    learner = Learner.create(path, tiny)
    learner.learn_class(np.zeros((8, 8, 3), np.uint8))
    report = learner.memory_report()
    on_disk = sum(file.stat().st_size for file in path.parent.iterdir())
    assert report.flash_bytes == on_disk + path.stat().st_size
    assert report.save_copy_bytes == path.stat().st_size


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [6000, "1MiB"])
def test_no_model_outgrows_its_size_when_full(method, budget):
    learner = taught(classes=0, max_classes=3, budget=budget, method=method)
    limit, sizes = learner.memory_report().full_file_bytes, []
    for lesson in range(6 if method == "residual" else 3):
        learner.learn_class(cluster(lesson % 3, 80, lesson, noise=1), f"{lesson % 3:064}")
        sizes.append(learner.memory_report().file_bytes)
    assert 0.7 * limit <= max(sizes) <= limit


def test_limits_judge_the_full_model(path, capsys):
    report = taught(path, budget="16KiB").memory_report()
    assert report.flash_bytes < report.full_flash_bytes == 2 * 16384
    command = ["report", str(path), "--json"]
    assert main([*command, "--max-flash", "32KiB", "--max-ram", "500MB"]) == 0
    assert json.loads(capsys.readouterr().out)["ram"]["source"] == "measured"
    assert main([*command, "--max-flash", "32767"]) == 3
    assert main([*command, "--max-ram", "10MB"]) == 3
    assert "bytes of RAM; the limit is 10,000,000" in capsys.readouterr().err


def test_bench_leaves_the_model_as_it_was(path, capsys):
    taught(path)
    before = path.read_bytes()
    assert main(["bench", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["classes"] == 3
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_bench_without_a_model(tiny, capsys, caplog):
    assert main(["bench", "--extractor", str(tiny.path), "--threads", "1"]) == 0
    assert not caplog.records
    assert "predict, from a JPEG" in capsys.readouterr().out
