"""Cameras and files: the newest frame, in RGB, and a clear word when there is none."""

import queue
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from benchmarks.rig import MjpegCamera, eventually, plain, write_video
from edge_cl import BadArgument, Learner
from edge_cl.firmware_bridge import CAMERA
from edge_cl.station import CameraError, open_source, sources

RED, BLUE = (220, 30, 30), (30, 30, 220)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(sources, "RETRY_S", 0.02)
    monkeypatch.setattr(sources, "WARM_UP_S", 0)


def shows(picture, colour):
    return np.allclose(np.asarray(picture)[8, 8], colour, atol=12)


def test_a_file_gives_every_frame_and_ends(tmp_path):
    pictures = [plain((200, 10 * number, 0)) for number in range(7)]
    file = write_video(tmp_path / "a.avi", pictures, fps=10).rename(tmp_path / "é 100%d: a.avi")
    frames = list(open_source(file))
    assert np.array_equal([frame.pixels for frame in frames], pictures)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(7) / 10)


def test_a_file_that_is_cut_short_says_so(tmp_path, caplog):
    noise = np.random.default_rng(0).integers(0, 256, (20, 48, 64, 3), np.uint8)
    file = write_video(tmp_path / "a.avi", noise)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert 0 < len(list(open_source(file))) < 20
    assert "of 20 frames" in caplog.text


def test_what_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(CameraError, match="no such file"):
        open_source(tmp_path / "missing.mp4")
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(CameraError, match="not a video"):
        open_source(tmp_path / "empty.mp4")
    with pytest.raises(BadArgument, match="rtsp"):
        open_source("rstp://127.0.0.1/video")
    with pytest.raises(BadArgument, match="size"):
        open_source(tmp_path / "empty.mp4", (320, 240))


def test_a_network_camera_is_reported_and_reconnected_without_its_password(caplog, capfd):
    with MjpegCamera(plain(RED)) as camera:
        address = camera.url.replace("//", "//admin:secret@") + "?key=secret"
        with open_source(address) as source:
            assert shows(source.read().pixels, RED)
            camera.stop()
            eventually(lambda: not source.connected)
            with pytest.raises(CameraError, match="is lost") as lost:
                source.capture()
            camera.picture = plain(BLUE)
            camera.start()
            assert shows(next(iter(source)).pixels, BLUE)
            assert source.connected
    assert (caplog.text.count("is lost"), caplog.text.count("is back")) == (1, 1)
    assert "secret" not in f"{lost.value} {caplog.text} {capfd.readouterr()}"


def answer_rtsp(connection, video):
    """Just enough of RTSP to send MPEG-TS over its own connection, and then fall silent."""
    session = "v=0\r\nm=video 0 RTP/AVP 33\r\na=control:video\r\n"
    with connection, suppress(OSError):
        while request := connection.recv(4096).decode(errors="replace"):
            refused = request.startswith("SETUP") and "TCP" not in request
            body = session if request.startswith("DESCRIBE") else ""
            head = [
                "RTSP/1.0 461 Unsupported Transport" if refused else "RTSP/1.0 200 OK",
                *(line for line in request.splitlines() if line.startswith("CSeq")),
                "Session: 1\r\nTransport: RTP/AVP/TCP;interleaved=0-1",
                f"Content-Length: {len(body)}",
            ]
            connection.sendall("\r\n".join([*head, "", body]).encode())
            for number in range(len(video) // 188 * request.startswith("PLAY")):
                header = struct.pack(">cBHBBHII", b"$", 0, 200, 0x80, 33, number, 0, 1)
                connection.sendall(header + video[188 * number :][:188])


def test_an_rtsp_camera_that_falls_silent_is_reconnected(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "TIMEOUT_S", 1.0)
    videos = [
        write_video(tmp_path / "a.ts", [plain(c)] * 250, "mpg2").read_bytes() for c in (RED, BLUE)
    ]

    def serve():
        for video in videos:
            answer_rtsp(listener.accept()[0], video)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with open_source(f"rtsp://127.0.0.1:{listener.getsockname()[1]}/stream") as source:
            for colour in (RED, BLUE):
                eventually(lambda c=colour: (frame := source.read(1)) and shows(frame.pixels, c))


class QueueingDriver:
    """As V4L2 does, it keeps four frames and drops newer ones until those are read."""

    def __init__(self):
        self.frames = queue.Queue(4)
        self.set = self.release = lambda *_: None
        self.isOpened = lambda: True
        self.colour, self.reads = RED, 0

    def read(self):
        time.sleep(0.002)
        while not self.frames.full():
            self.frames.put(plain(self.colour[::-1]))
        self.reads += 1
        return True, self.frames.get()

    def show(self, colour):
        self.colour, before = colour, self.reads
        eventually(lambda: self.reads > before + 6)


@pytest.mark.parametrize("name", [0, "0", "/dev/v4l/by-id/usb-camera"])
def test_a_usb_camera_gives_its_newest_frame(name, monkeypatch):
    driver = QueueingDriver()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: driver)
    with open_source(name) as source:
        first = source.read()
        driver.show(BLUE)
        second = source.read()
    assert shows(first.pixels, RED) and shows(second.pixels, BLUE)
    assert second.number > first.number + 4


def test_the_serial_link_answers_about_what_the_camera_sees_now(bench, tiny, monkeypatch):
    driver = QueueingDriver()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: driver)
    learner = Learner.create(None, tiny, color_order="bgr")
    for label, colour in (("red", RED), ("blue", BLUE)):
        learner.learn_class([plain(np.add(colour, step)[::-1]) for step in range(-9, 9)], label)
    with open_source(0) as source:
        client = bench.serve(learner, capture=source.capture).client()
        for label, colour in (("red", RED), ("blue", BLUE), ("red", RED)):
            driver.show(colour)
            assert client.predict(CAMERA).nearest == label


def test_picamera2_gives_rgb_and_outlasts_a_loose_cable(monkeypatch):
    calls = []

    class Picamera2:
        def __init__(self, number):
            calls.append(f"open {number}")
            self.left = 3
            self.create_video_configuration = lambda main: {"format": "XBGR8888"} | main
            self.start = lambda: None
            self.cancel_all_and_flush = lambda: calls.append("cancel")
            self.close = lambda: calls.append("close")

        def configure(self, main):
            # From the table in picamera2/request.py.
            order = {"XBGR8888": "RGBX", "XRGB8888": "BGRX", "BGR888": "RGB", "RGB888": "BGR"}
            pixel = [(*RED, 255)["RGBX".index(name)] for name in order[main["format"]]]
            self.picture = np.tile(np.uint8(pixel), (*main["size"][::-1], 1))

        def capture_array(self, wait):
            time.sleep(0.01)
            self.left -= 1
            if self.left < 0:
                raise TimeoutError
            return self.picture

    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    with open_source("picamera:1", (32, 24)) as source:
        frame = next(frame for frame in source if frame.number > 3)
    assert np.array_equal(frame.pixels, plain(RED, (32, 24)))
    assert calls[:4] == ["open 1", "cancel", "close", "open 1"]


def test_a_missing_picamera2_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(CameraError, match="--system-site-packages"):
        open_source("picamera")
