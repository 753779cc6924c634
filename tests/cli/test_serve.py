"""`edge-cl serve` in a process of its own, and the commands that take `--port`."""

import json
import subprocess
import sys

import pytest
from helpers import picture_folders

from edge_cl.cli import main
from edge_cl.firmware_bridge.c_client import FOLDER
from edge_cl.model.file_format import decode


@pytest.fixture
def run(capsys):
    def run(*argv, code=0):
        assert main(list(map(str, argv))) == code
        return capsys.readouterr()[bool(code)]

    return run


def test_the_commands_on_a_served_model(run, bench, path, tiny, tmp_path):
    train = picture_folders(tmp_path / "train", ["bolt", "nut", "écrou"])
    port, copy = ("--port", bench.line.client_port), tmp_path / "copy.ecl"
    options = ["--create", "--extractor", tiny.path, "--max-classes", "4", "--max-image", "1MB"]
    command = [sys.executable, "-m", "edge_cl", "serve", path, "--port", bench.line.server_port]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "serving 0 classes" in server.stderr.readline()
            assert "learned écrou (id 2, 6 images)" in run("learn", train, *port)
            assert "skipped bolt" in run("learn", *port, train)
            assert run("predict", train, *port, "--json") == run("predict", path, train, "--json")
            run("download", copy, *port)
            assert "renamed nut to cap" in run("rename", "nut", "cap", *port)
            run("forget", f"--port={port[1]}", "bolt")
            assert run("labels", *port) == run("labels", path) == "1\tcap\n2\técrou\n"
            assert json.loads(run("report", *port, "--json"))["file_bytes"] == path.stat().st_size
            assert "no class is labelled 'bolt'" in run("forget", "bolt", *port, code=1)
            assert "setting of a new model" in run("learn", train, *port, "--budget", "9k", code=2)
            assert "edge-cl serve" in run("predict", train, *port, "--accept-rate", 1, code=2)
            run("upload", copy, *port)
            assert decode(path.read_bytes()).classes == decode(copy.read_bytes()).classes
        finally:
            server.terminate()
        assert "forgot 'bolt'" in server.stderr.read()
    assert server.returncode == 0


def test_serve_names_what_is_missing(run, path, tiny, tmp_path):
    port = ("--port", tmp_path / "tty")
    assert "--create" in run("serve", path, *port, code=1)
    assert "No such file" in run("serve", path, *port, "--create", "--extractor", tiny.path, code=1)
    assert "baud" in run("labels", *port, "--baud", 0, code=2)


def test_c_client_keeps_an_edited_file(run, tmp_path):
    folder = tmp_path / "src/edge_cl"
    run("c-client", folder)
    run("c-client", folder)
    (folder / "edge_cl.c").write_text("edited")
    assert "differs" in run("c-client", folder, code=1)
    run("c-client", folder, "--force")
    assert {f.name: f.read_bytes() for f in folder.iterdir()} == {
        f.name: f.read_bytes() for f in FOLDER.iterdir()
    }


def test_other_commands_do_not_import_the_bridge():
    code = (
        "import sys, edge_cl.cli; print([m for m in sys.modules if 'bridge' in m or m == 'serial'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
