"""What the command can tell of itself, and of a model that arrives without its extractor."""

import pytest
from helpers import pictures

import edge_cl
from edge_cl import Learner
from edge_cl.cli import main


@pytest.fixture
def alone(path, tiny):
    Learner.create(path, tiny, copy_extractor=False).learn_class(pictures(0, 6), "bolt", class_id=7)
    return path


def test_labels_and_report_need_no_extractor(run, alone, tiny):
    assert run("labels", alone) == ("7\tbolt\n", "")
    (report,), note = run("report", alone, "--json")
    assert (report["file_bytes"], report["extractor_bytes"]) == (alone.stat().st_size, 0)
    assert report["extractor_identity"] == tiny.identity
    assert "leave out the extractor" in note


@pytest.mark.parametrize("option", ["--max-flash=1GiB", "--max-ram=1GiB", "--measure"])
def test_no_limit_is_judged_without_the_extractor(run, alone, option):
    out, error = run("report", alone, option, code=1)
    assert not out and "no ONNX file in its folder" in error


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"edge-cl {edge_cl.__version__}\n"
