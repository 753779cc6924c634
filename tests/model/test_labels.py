"""A label is text, and stays text wherever it is shown."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import picture_folders, probes, taught

from edge_cl import BadArgument
from edge_cl.cli import main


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
