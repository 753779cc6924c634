"""Servers, clients and fixtures for the bridge's tests."""

import shutil
import threading
from contextlib import ExitStack

import pytest
from bridge_firmware import build
from bridge_line import Line

from edge_cl.firmware_bridge import Client, Format, WireImage, serve
from edge_cl.firmware_bridge.frames import FrameParser


class Bench(ExitStack):
    """A line with a server at one end."""

    def __init__(self, folder):
        super().__init__()
        self.line = self.enter_context(Line(folder))
        self._thread = None
        self.callback(self.stop)

    def serve(self, model, **options):
        self._served, self._stop = (model, options), threading.Event()
        self._thread = threading.Thread(
            target=serve,
            args=(model, self.line.server_port),
            kwargs={"stop": self._stop, **options},
        )
        self._thread.start()
        return self

    def stop(self):
        if self._thread:
            self._stop.set()
            self._thread.join()

    def restart(self):
        self.stop()
        self.serve(self._served[0], **self._served[1])

    def client(self, **options):
        options = {"retry_s": 0.05, "baud": 4_000_000} | options
        return self.enter_context(Client(self.line.client_port, **options))

    def requests(self):
        """A list that grows with the frames on their way to the server."""
        frames, parser = [], FrameParser()
        self.line.to_server = lambda data: (frames.extend(parser.feed(data)), data)[1]
        return frames

    def restart_instead_of_reply(self, changed, meanwhile=lambda: None):
        """Once `changed()` holds, the server's reply is lost and it starts afresh."""

        def swallow(data):
            if not changed():
                return data
            self.line.to_client = lambda data: b""
            threading.Thread(target=restart).start()
            return b""

        def restart():
            self.stop()
            meanwhile()
            threading.Event().wait(0.1)  # for the last of the old server's bytes to be dropped
            self.line.to_client = lambda data: data
            self.restart()

        self.line.to_client = swallow


@pytest.fixture
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("line")) as bench:
        yield bench


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    require("gcc")
    return build("driver", tmp_path_factory.mktemp("driver"))


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {' and '.join(missing)}")


def floats(vector):
    return WireImage(Format.FLOAT32, vector.astype("<f4").tobytes())


def in_full(prediction):
    return prediction, prediction.top(1000)
