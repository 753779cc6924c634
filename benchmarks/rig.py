"""What stands around a station, all on loopback: a camera, a broker and a client."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import cv2
import numpy as np
from paho.mqtt import client as paho

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")


def eventually(condition, timeout_s=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return value


def plain(colour, size=(64, 48)):
    return np.full((size[1], size[0], 3), colour, np.uint8)


def encoded(pixels, suffix=".jpg"):
    return cv2.imencode(suffix, pixels[..., ::-1])[1].tobytes()


def write_video(file, pictures, codec="FFV1", fps=30):
    writer = None
    for picture in pictures:
        size = picture.shape[1::-1]
        writer = writer or cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*codec), fps, size)
        writer.write(np.ascontiguousarray(picture[..., ::-1]))
    writer.release()
    return file


class MjpegCamera:
    """Streams `self.picture`: RGB pixels, or a function that gives the next JPEG."""

    def __init__(self, picture, fps=50):
        self.picture, self.port, self._fps = picture, 0, fps
        self.start()
        self.url = f"http://127.0.0.1:{self.port}/video"

    def start(self):
        camera, stopped = self, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
                self.end_headers()
                with suppress(OSError):
                    while not stopped.wait(-time.monotonic() % (1 / camera._fps)):
                        picture = camera.picture
                        jpeg = picture() if callable(picture) else encoded(picture)
                        head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                        self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port, self._stopped = self._server.server_port, stopped
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Mosquitto:
    """`settings` are lines of its configuration. It keeps nothing across a restart."""

    def __init__(self, folder, *settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        # Started by root, it would become a user who cannot read the folder.
        lines = [
            "user root",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        self._configuration = folder / "mosquitto.conf"
        self._configuration.write_text("\n".join(lines))
        self.start()

    def start(self):
        command = [MOSQUITTO, "-c", self._configuration]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Subscriber:
    """Keeps every message of a broker."""

    def __init__(self, broker):
        self.messages, ready = [], threading.Event()
        client = self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: ready.set()
        client.on_message = lambda _, __, message: self.messages.append(message)
        client.reconnect_delay_set(0.05, 0.05)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        eventually(ready.is_set)

    def on(self, topic):
        return [
            message.payload.decode() for message in list(self.messages) if message.topic == topic
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


class Http:
    """A client of the station's API."""

    def __init__(self, url, **headers):
        self.url, self.address, self._headers = url, ("127.0.0.1", urlsplit(url).port), headers

    def __call__(self, method, path, body=None, status=200, **headers):
        connection = http.client.HTTPConnection(*self.address, timeout=60)
        headers = {name.replace("_", "-"): text for name, text in (self._headers | headers).items()}
        data = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request(method, path if path.startswith("/") else f"/api/{path}", data, headers)
        response = connection.getresponse()
        content, self.headers = response.read(), response.headers
        connection.close()
        assert response.status == status, (response.status, content[:300])
        return json.loads(content) if "json" in response.headers["Content-Type"] else content


class Command:
    """`edge-cl WORDS --json --listen 0` in a process of its own."""

    def __init__(self, *words, **variables):
        command = [sys.executable, "-m", "edge_cl", *map(str, words), "--json", "--listen", "0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, env=os.environ | variables, **pipes)
        self.events, self.log = [], []
        self._readers = [
            threading.Thread(
                target=self.events.extend, args=[map(json.loads, self.process.stdout)]
            ),
            threading.Thread(target=self.log.extend, args=[self.process.stderr]),
        ]
        for reader in self._readers:
            reader.start()
        self.http = Http(eventually(self._url, 120))

    def _url(self):
        assert self.process.poll() is None, self.log
        return next((line.split()[-1] for line in self.log if "the page is at" in line), None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
        for reader in self._readers:
            reader.join()
