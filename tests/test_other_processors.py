"""The same model and the same answers on ARM, and on x86 without VNNI, under emulation."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import installed_copy

from edge_cl import Learner
from edge_cl.cli import main
from edge_cl.demo import photographs

PARTS = ("bolt", "gear", "spring")


@pytest.fixture(scope="module", params=["cortex-a76", "cortex-a53", "Haswell"])
def python_there(request, tmp_path_factory):
    if request.param == "Haswell":
        if not shutil.which("qemu-x86_64") or os.uname().machine != "x86_64":
            pytest.skip("needs qemu-user on x86-64")
        command = ["qemu-x86_64", sys.executable]
    elif not (command := os.environ.get("EDGE_CL_ARM_PYTHON", "").split()):
        pytest.skip("EDGE_CL_ARM_PYTHON is not set; see docs/speed.md")
    site = installed_copy(tmp_path_factory.mktemp("site"))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS")}
    environment |= {"QEMU_CPU": request.param, "PYTHONPATH": str(site)}

    def run(*arguments):
        line = [*command, *map(str, arguments)]
        done = subprocess.run(line, cwd=site, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_models_move_both_ways_with_the_same_answers(python_there, camera, tmp_path, capsys):
    rng, model = np.random.default_rng(0), tmp_path / "model.ecl"
    for split, parts, count in (("train", PARTS, 8), ("test", (*PARTS, "plate"), 2)):
        for part in parts:
            (tmp_path / split / part).mkdir(parents=True)
            for number, photo in enumerate(photographs(part, count, rng)):
                photo.save(tmp_path / split / part / f"{number}.jpg")
    # A budget so tight that classes are packed in the frame that the other processor unpacks.
    with Learner.create(model, camera, budget="48KiB", max_classes=3) as learner:
        for part in PARTS[:2]:
            learner.learn_class(tmp_path / "train" / part, part)

    python_there("-m", "edge_cl", "learn", model, tmp_path / "train/spring", "--label", "spring")
    predict = ["predict", str(model), str(tmp_path / "test"), "--json"]
    assert main(predict) == 0
    here, there = (
        list(map(json.loads, text.splitlines()))
        for text in (capsys.readouterr().out, python_there("-m", "edge_cl", *predict))
    )
    assert there == [pytest.approx(answer, abs=0.02) for answer in here]
    truth = [Path(answer["image"]).parent.name for answer in there]
    assert [answer["label"] or "plate" for answer in there] == truth


def test_the_integer_networks_give_the_same_features(python_there, camera, fast, tmp_path):
    # Saturated pixels drive sums highest, where a processor's 16-bit steps would overflow.
    stripes = np.tile(np.uint8([0, 0, 255, 255]).repeat(3), 40 * 160).reshape(160, 160, 3)
    photo = np.asarray(next(photographs("gear", 1, np.random.default_rng(0))).resize((800, 600)))
    np.savez(tmp_path / "x.npz", stripes, photo)
    script = (
        "import sys, numpy, edge_cl; images = numpy.load(sys.argv[1]).values();"
        "print([edge_cl.Extractor.load(file).embed(images).tolist() for file in sys.argv[2:]])"
    )
    found = json.loads(python_there("-c", script, tmp_path / "x.npz", camera.path, fast.path))
    # Float sums that nearly cancel, as the layout's do, differ in their last bits.
    np.testing.assert_allclose(found[0], camera.embed([stripes, photo]), atol=1e-5)
    np.testing.assert_allclose(found[1], fast.embed([stripes, photo]), rtol=1e-5)
