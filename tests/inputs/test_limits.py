"""Sizes as they are typed, the stated limits, degenerate vectors, and labels as text."""

import json
import math
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import DIM, accuracy, cluster, picture_folders, png_chunk, probes, taught

from edge_cl import BadArgument, BadImage, Learner
from edge_cl.cli import main
from edge_cl.extractors.extractor import MAX_DIM
from edge_cl.inputs.sizes import format_size, parse_size
from edge_cl.methods import METHODS
from edge_cl.model.state import MAX_CLASSES

SIZES = {
    256_000: ["256k", "256K", "256 KB", "256kb", "0.256MB", ".256 M", " 256000 ", "256000 bytes"],
    262_144: ["256KiB", "256 kib", "256Ki", "0.25MiB", "256\xa0KiB", "262144B", 262_144, 262_144.0],
    1_500_000: ["1.5MB", "1.50 MB", "1.5000MB", np.int32(1_500_000)],
    2**30: ["1GiB", "1024 MiB"],
}
UNCLEAR_SIZES = [
    *("1,5MB", "1,500kB", "1.500kB", "65.536", "65,536", "1 024", "1'024", "1_024", "1e6", "0x100"),
    *("", "MB", "-1MB", "1MB extra", "1 Mo", "1Mbit", "1TB", "9" * 5000, "nan"),
    *(-1, 0.25, math.inf, math.nan, True, None, b"256"),
]


@pytest.mark.parametrize("size_bytes", SIZES)
def test_sizes_have_one_meaning(size_bytes):
    assert {parse_size(spelling) for spelling in SIZES[size_bytes]} == {size_bytes}
    assert parse_size(format_size(size_bytes)) == pytest.approx(size_bytes, rel=0.005)


@pytest.mark.parametrize("size", UNCLEAR_SIZES, ids=lambda size: repr(size)[:12])
def test_unclear_sizes_are_refused(size):
    with pytest.raises(BadArgument, match="write "):
        parse_size(size)


UNDER_A_MEMORY_CAP = """
import resource, sys
import numpy as np
from edge_cl import EdgeCLError, Extractor, Learner

learner = Learner.create(None, sys.argv[1], threads=1)
learner.learn_class(np.ones((8, 8), np.uint8), "a")
vectors = Learner.create(None, Extractor.vectors(8))
with open("/proc/self/statm") as file:
    cap = int(file.read().split()[0]) * resource.getpagesize() + 32 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in sys.argv[2:]:
    try:
        print("accepted", eval(call))
    except EdgeCLError as error:
        print(error)
"""


def test_what_is_over_a_limit_is_refused_in_32_mib(tiny):
    def png(side):
        header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b"x")

    refusals = {
        f"learner.predict({png(9000)})": "from 1 to 80,000,000",
        f"learner.predict({png(12000)})": "from 1 to 80,000,000",
        f"learner.predict({png(2**31 - 1)})": "exceeds limit",
        f"learner.predict({png(8000)})": "not enough memory",
        "learner.predict(b'P6 9000 9000 255 ')": "from 1 to 80,000,000",
        "learner.predict(np.broadcast_to(0.5, (10**5, 10**5, 3)))": "from 1 to 80,000,000",
        "learner.rename('a', '\\u0301\\u0316' * 10**6)": "the limit is 64",
        "Extractor.vectors(10**9)": "from 2 to 16,384",
        "vectors.learn_class([np.broadcast_to(0.5, 10**10)])": "has 8 values",
        "vectors.resize(max_classes=10**9)": "from 1 to 65,535",
        "vectors.resize('1000GB')": "from 0 to 1,073,741,824",
        "vectors.learn_class([1] * 8, steps=10**12)": "from 0 to 1,000,000",
    }
    command = [sys.executable, "-c", UNDER_A_MEMORY_CAP, tiny.path, *refusals]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for line, cause in zip(lines, refusals.values(), strict=True):
        assert cause in line


def test_the_limits_themselves_are_allowed(path):
    taught(path, 2, images=5, dim=MAX_DIM, max_classes=2).rename("c0", "é" * 32)
    assert accuracy(Learner.open(path), probes(2, MAX_DIM), ["é" * 32] * 4 + ["c1"] * 4) == 100
    assert taught(max_classes=MAX_CLASSES, budget="16MiB").labels == ["c0", "c1", "c2"]


def spoiled(value):
    vector = cluster(0, 1)[0].astype(np.float64)
    vector[3] = value
    return vector


BAD_VECTORS = {
    "NaN": (spoiled(np.nan), "NaN"),
    "infinity": (spoiled(-np.inf), "infinity"),
    "beyond float32": (spoiled(1e39), "too large"),
    "zeros": (np.zeros(DIM), "all zeros"),
    "zeros in float32": (np.full(DIM, 1e-60), "all zeros"),
    "narrow": (np.ones(DIM - 1), f"has {DIM} values"),
    "folded": (np.ones((2, DIM // 2)), f"has {DIM} values"),
    "a number": (np.array(1.0), f"has {DIM} values"),
    "a path": ("photo.jpg", "takes feature vectors"),
}


@pytest.mark.parametrize("name", BAD_VECTORS)
def test_a_bad_vector_is_refused_and_changes_nothing(path, name):
    (vector, cause), learner = BAD_VECTORS[name], taught(path)
    before, batch = path.read_bytes(), [*cluster(0, 9, seed=1), vector]
    for call in (
        lambda: learner.predict(vector),
        lambda: learner.learn_class(batch, "c0"),
        lambda: learner.learn_class(batch, "new"),
        lambda: learner.learn_unlabeled(batch),
    ):
        with pytest.raises(BadImage, match=cause):
            call()
    with pytest.raises(BadImage):
        learner.learn_class(vector)
    assert path.read_bytes() == before


DEGENERATE = {
    "one": cluster(7, 1),
    "identical": cluster(7, 1).repeat(700, axis=0),
    "nearly identical": cluster(7, 30, noise=1e-6),
    "one-hot": np.eye(DIM)[:1].repeat(9, axis=0),
    "opposite": np.vstack([cluster(7, 1), -cluster(7, 1)]),
    "huge": cluster(7, 9) * 1e37,
    "tiny": cluster(7, 9) * 1e-40,
    "one stray among copies": np.vstack([cluster(7, 1).repeat(60, axis=0), cluster(8, 1)]),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("position", [0, 3], ids=["first", "last"])
@pytest.mark.parametrize("name", DEGENERATE)
def test_a_degenerate_lesson_is_learned_and_spoils_no_other_class(path, method, position, name):
    learner = taught(path, 0, method=method, budget="6KiB", max_classes=4)
    lessons = [(cluster(kind, 20), f"c{kind}") for kind in range(3)]
    lessons.insert(position, (DEGENERATE[name], "odd"))
    for vectors, label in lessons:
        learner.learn_class(vectors, label, steps=20)
    learner = Learner.open(path)
    assert accuracy(learner, probes(), [f"c{row // 4}" for row in range(12)]) == 100
    # Two opposite vectors have no mean to be near.
    assert learner.predict(DEGENERATE[name][0]).nearest == "odd" or name == "opposite"


def test_classes_without_any_spread_fill_a_tight_budget(path):
    learner = taught(path, 0, budget="3KiB", max_classes=12)
    vectors, labels = [cluster(k, 1)[0] for k in range(12)], [f"{k:064}" for k in range(12)]
    for vector, label in zip(vectors, labels, strict=True):
        learner.learn_class([vector] * 5, label)
    assert accuracy(Learner.open(path), vectors, labels) == 100


@pytest.mark.parametrize(
    "label",
    ["", "  ", "\u200b", "a\nb", "a\0", "\x1b[31m", "\x9b2J", "a\u2028", "\u202egnp", "\udce9", 7],
)
def test_a_label_that_is_not_plain_text_is_refused(label):
    learner = taught(classes=1)
    for call in (lambda: learner.learn_class(probes(), label), lambda: learner.rename("c0", label)):
        with pytest.raises(BadArgument, match="label") as refusal:
            call()
        assert str(refusal.value).isprintable()


ODD_LABELS = ["007", "null", "None", "1e3", 'a "b", c', "<b>&amp;", "=1+1", "%s{0}\\n", "螺丝 🔩"]


def test_labels_stay_text_in_the_terminal_and_in_json(tmp_path, path, tiny, capsys):
    def run(*argv):
        assert main([*map(str, argv)]) == 0
        return capsys.readouterr().out.splitlines()

    train = picture_folders(tmp_path / "train", ODD_LABELS, count=2)
    run("learn", path, train, "--extractor", tiny.path)
    assert [line.split("\t")[1] for line in run("labels", path)] == sorted(ODD_LABELS)
    for answer in map(json.loads, run("predict", path, train, "--json")):
        assert answer["nearest"] == Path(answer["image"]).parent.name
    report = json.loads(*run("report", path, "--json"))
    assert [entry["label"] for entry in report["classes"]] == sorted(ODD_LABELS)


def test_labels_stay_text_on_the_wire(bench):
    client = bench.serve(taught()).client()
    for label in ODD_LABELS:
        client.rename(client.labels[0], label)
        assert client.predict(probes()[0], among=[label]).nearest == client.labels[0] == label


def test_a_terminal_that_lacks_a_character_gets_its_escape(path):
    taught(path, 1).rename("c0", "螺é")
    done = subprocess.run(
        [sys.executable, "-m", "edge_cl", "labels", path],
        env=os.environ | {"PYTHONIOENCODING": "latin-1"},
        capture_output=True,
    )
    assert (done.stdout, done.stderr) == (b"0\t\\u87ba\xe9\n", b"")


def test_no_bad_argument_reaches_the_user_as_a_traceback(tmp_path, path, tiny, capsys):
    train = picture_folders(tmp_path / "train", ["bolt", "nut"], count=2)
    image, new = train / "bolt/0.png", tmp_path / "new.ecl"
    Learner.create(path, tiny).learn_class(train / "bolt", "bolt")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-1])
    (tmp_path / "text").write_text("\x1b[2J")
    paths = [tmp_path / name for name in ("loop", "empty", "cut", "text", "no/\x1b", "x" * 300)]
    numbers = ["-1", "0", "nan", "1,5", "1e999", "9" * 30, "", "\udce9"]
    create = ["learn", new, train, "--extractor", tiny.path]
    commands = [
        (["learn", None, train, "--extractor", tiny.path], paths[:4] + paths[5:]),
        (["learn", path, None], paths),
        (["learn", path, None, "--label", "a"], paths),
        (["learn", new, train, "--extractor", None], paths),
        (["predict", None, image], paths),
        (["predict", path, None], paths),
        (["predict", path, image, "--extractor", None], paths),
        (["merge", path, None], paths),
        (["report", None], paths),
        (["evaluate", path, None], paths),
        (["evaluate", path, train, "--csv", None], paths),
        (["freeze", path, "-o", None], paths),
        (["plan", None, "--extractor", tiny.path], paths),
        ([*create, "--budget", None], numbers),
        ([*create, "--max-classes", None], numbers),
        ([*create, "--threads", None], numbers),
        ([*create, "--region", 0, 0, 1, None], numbers),
        (["predict", path, image, "--accept-rate", None], numbers),
        (["predict", path, image, "--among", None], numbers),
        (["resize", path, "--budget", None], numbers),
        (["forget", path, None], numbers),
    ]
    for command, values in commands:
        for value in values:
            argv = [str(value if word is None else word) for word in command]
            try:
                code = main(argv)
            except SystemExit as usage:
                code = usage.code
            err = capsys.readouterr().err
            assert (code in (1, 2, 3), "edge-cl" in err, "\x1b" in err) == (True, True, False), argv
    assert not new.exists()


def test_a_class_whose_lessons_differ_vastly_in_spread_can_be_opened_again(path):
    learner = taught(path, classes=0)
    learner.learn_class([*cluster(0, 19, noise=0), *cluster(1, 1)], "a")
    learner.learn_class(cluster(0, 100, noise=1e-3), "a")
    assert Learner.open(path).snapshot() == learner.snapshot()
