"""Paths and numbers that a command cannot use."""

import subprocess
import sys

import pytest
from helpers import picture_folders, pictures, taught

from edge_cl import Learner
from edge_cl.cli import main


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


@pytest.mark.parametrize("closed", [">&-", "2>&-"])
def test_a_closed_stream_only_loses_what_was_printed_to_it(closed, path):
    taught(path)
    command = ["sh", "-c", f'"$@" {closed}', "sh", sys.executable, "-m", "edge_cl"]
    done = subprocess.run([*command, "labels", path], capture_output=True, text=True)
    assert (done.returncode, done.stderr, "c0" in done.stdout) == (0, "", closed == "2>&-")
    done = subprocess.run([*command, "forget", path, "c9"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")


def test_a_video_is_sent_to_the_station(tmp_path, path, tiny, run):
    Learner.create(path, tiny).learn_class(pictures(0, 2))
    (video := tmp_path / "belt.MP4").write_bytes(b"\0\0\0\x18ftypmp42" + bytes(99))
    for command in (["predict", path, video], ["learn", path, video, "--label", "a"]):
        assert "edge-cl station" in run(*command, code=1)[1]


@pytest.mark.parametrize("side", [10_000, 20_000])  # Pillow warns of one and refuses the other.
def test_a_huge_image_gets_one_line_with_our_limit(side, tmp_path, path, tiny):
    Learner.create(path, tiny).learn_class(pictures(0, 2))
    (huge := tmp_path / "huge.pgm").write_bytes(b"P5 %d %d 255 " % (side, side))
    command = [sys.executable, "-m", "edge_cl", "predict", path, huge]
    (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "80,000,000" in line
