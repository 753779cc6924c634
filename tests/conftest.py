import json
import os
from pathlib import Path

import pytest
from helpers import tiny_onnx
from hypothesis import settings

from edge_cl import Extractor
from edge_cl.cli import main

pytest_plugins = ["bridge_helpers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")
    parser.addoption(
        "--may-skip",
        metavar="TEXT",
        action="append",
        default=[],
        help="with --no-skips, allow the skips whose reason contains this text",
    )


def pytest_sessionfinish(session):
    config = session.config
    if not config.getoption("--no-skips") or hasattr(config, "workerinput"):  # an xdist worker
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    for report in reporter.stats.get("skipped", []):
        *_, reason = report.longrepr
        if not any(text in reason for text in config.getoption("--may-skip")):
            reporter.write_line(f"\nerror: {report.nodeid} was skipped under --no-skips")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("EDGE_CL_DATA")):
        pytest.skip("EDGE_CL_DATA is not set; see docs/accuracy.md")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A small random network: enough to tell colours and layouts apart."""
    path = tmp_path_factory.mktemp("extractor") / "tiny.onnx"
    path.write_bytes(tiny_onnx().SerializeToString())
    return Extractor.load(path)


@pytest.fixture(scope="session")
def accurate():
    from edge_cl.export import default_extractor

    return default_extractor("accurate")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ecl"


@pytest.fixture(scope="session")
def fast():
    from edge_cl.export import default_extractor

    return default_extractor("fast")


@pytest.fixture(scope="session")
def camera():
    from edge_cl.export import default_extractor

    return default_extractor("camera")


@pytest.fixture
def run(capsys):
    def run(*argv, code=0):
        assert main([str(word) for word in argv]) == code
        out, err = capsys.readouterr()
        return ([json.loads(line) for line in out.splitlines()] if "--json" in argv else out), err

    return run
