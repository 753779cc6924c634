"""The examples, run as a user runs them, on one model taught from video files."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from helpers import picture_folders
from PIL import Image

from edge_cl import Learner
from edge_cl.demo import Light, Pose, photograph

EXAMPLES = Path(__file__).parent.parent / "examples"
EMPTY = "empty belt"
TAUGHT = (EMPTY, "bolt", "gear")


def example(name, *words, code=0, **variables):
    command = [sys.executable] * name.endswith(".py") + [EXAMPLES / name, *map(str, words)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def frames(part, count, seed):
    """RGB frames whose left fifth is clutter, which the region must cut off."""
    rng = np.random.default_rng([seed, *part.encode()])
    for _ in range(count):
        pose = replace(Pose.random(rng), x=2.2) if part == EMPTY else Pose.random(rng)
        belt = photograph("washer" if part == EMPTY else part, pose, Light.random(rng), rng)
        clutter = rng.integers(0, 256, (8, 2, 3), np.uint8).repeat(32, 0).repeat(32, 1)
        yield np.hstack([clutter, belt])


def video(file, pictures):
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"FFV1"), 30, (320, 256))
    for picture in pictures:
        writer.write(picture[..., ::-1])
    writer.release()
    return file


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("belt")
    for part in TAUGHT:
        source = video(folder / "lesson.avi", frames(part, 24, seed=0))
        options = "--source", source, "--every", 1, "--region", 0.2, 0, 1, 1
        output = example("camera_loop.py", folder / "parts.ecl", "--teach", part, *options)
        assert f"learned {part} as id" in output
    return folder / "parts.ecl"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for part in (*TAUGHT, "plate"):
        (folder / part).mkdir()
        for number, picture in enumerate(frames(part, 10, seed=1)):
            Image.fromarray(picture).save(folder / part / f"{number}.png", compress_level=1)
    return folder


def test_camera_loop(model, tmp_path):
    scenes = [(EMPTY, 12), ("bolt", 7), ("gear", 1), (EMPTY, 12), ("gear", 7), ("plate", 7)]
    pictures = (picture for part, count in scenes for picture in frames(part, count, seed=2))
    output = example("camera_loop.py", model, "--source", video(tmp_path / "run.avi", pictures))
    assert output.splitlines() == [EMPTY, "bolt", EMPTY, "gear", "none of these"]
    assert "cannot open" in example("camera_loop.py", model, "--source", tmp_path / "no", code=1)


def test_release_gate(model, photos, tmp_path):
    gate = "release_gate.sh", model, photos, tmp_path
    assert "passed" in example(*gate)
    assert json.loads((tmp_path / "accuracy.json").read_text())["untaught_images"] == 10
    assert json.loads((tmp_path / "memory.json").read_text())["ram"]["source"] == "measured"
    assert "of flash" in example(*gate, MAX_FLASH="1MiB", code=3)
    mislabelled = tmp_path / "mislabelled"
    mislabelled.mkdir()
    (mislabelled / "bolt").symlink_to(photos / "gear")
    assert "--min-accuracy" in example("release_gate.sh", model, mislabelled, tmp_path, code=3)


def test_run_frozen(model, photos, run, tmp_path):
    run("freeze", model, "-o", tmp_path / "parts.onnx")
    files = sorted(photos.glob("*/*"))
    labels = [p.label or "none of these" for p in Learner.open(model).predict_many(files)]
    assert set(labels) == {*TAUGHT, "none of these"}
    expected = [f"{file}: {label}" for file, label in zip(files, labels, strict=True)]
    assert example("run_frozen.py", tmp_path / "parts.onnx", *files).splitlines() == expected


def test_vibration(path):
    output = example("vibration.py", path)
    assert "unbalanced -> unbalanced\nmisaligned -> misaligned\nworn bearing -> None" in output
    assert "accuracy 100%, untaught rejected 100%" in output


def pooling_tflite(quantized):
    """The mean colour of each quarter of an 8x8 image."""

    def tensor(shape):
        coding = schema.QuantizationParametersT(scale=[1 / 128], zeroPoint=[3])
        kind = schema.TensorType.INT8 if quantized else schema.TensorType.FLOAT32
        return schema.TensorT(shape, kind, quantization=coding if quantized else None)

    def operator(code, kind, options, source):
        return schema.OperatorT(code, [source], [source + 1], kind, options)

    pooling = schema.Pool2DOptionsT(schema.Padding.VALID, 4, 4, 4, 4)
    operators = [
        operator(0, schema.BuiltinOptions.Pool2DOptions, pooling, 0),
        operator(1, schema.BuiltinOptions.ReshapeOptions, schema.ReshapeOptionsT([1, 12]), 1),
    ]
    graph = schema.SubGraphT(
        list(map(tensor, ([1, 8, 8, 3], [1, 2, 2, 3], [1, 12]))), [0], [2], operators
    )
    codes = (schema.BuiltinOperator.AVERAGE_POOL_2D, schema.BuiltinOperator.RESHAPE)
    codes = [schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code) for code in codes]
    builder = flatbuffers.Builder()
    builder.Finish(
        schema.ModelT(3, codes, [graph], buffers=[schema.BufferT()]).Pack(builder), b"TFL3"
    )
    return builder.Output()


def test_litert_extractor(path, tmp_path):
    train = picture_folders(tmp_path / "train", ["bolt", "nut"])
    test = sorted(picture_folders(tmp_path / "test", ["bolt", "nut"], 1, seed=1).glob("*/*"))
    for quantized in (False, True):
        (backbone := tmp_path / "backbone.tflite").write_bytes(pooling_tflite(quantized))
        if path.exists():  # It was taught with the other backbone.
            assert "Mismatch" in example("litert_extractor.py", backbone, path, *test, code=1)
            path.unlink()
        example("litert_extractor.py", backbone, path, "--teach", *train.iterdir())
        output = example("litert_extractor.py", backbone, path, *test)
        assert all(f"{file}: {file.parent.name}\n" in output for file in test)


@pytest.mark.parametrize("unit", ["firmware/edge-cl.service", "edge-cl-station.service"])
def test_each_unit_can_write_the_model_where_the_raspberry_pi_page_puts_it(unit):
    lines = (EXAMPLES / unit).read_text().splitlines()
    settings = dict(line.split("=", 1) for line in lines if "=" in line and line[0] != "#")
    folder = str(Path(settings["ExecStart"].split()[2]).parent)
    assert settings["ReadWritePaths"] == settings["RequiresMountsFor"] == folder
    page = (EXAMPLES.parent / "docs/raspberry-pi.md").read_text()
    assert f"install -d -o {settings['User']} {folder}\n" in page
