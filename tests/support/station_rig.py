"""A network camera on loopback, and video files."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np


def eventually(condition, timeout_s=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return value


def plain(colour, size=(64, 48)):
    return np.full((size[1], size[0], 3), colour, np.uint8)


def write_video(file, pictures, codec="FFV1", fps=30):
    writer = None
    for picture in pictures:
        size = picture.shape[1::-1]
        writer = writer or cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*codec), fps, size)
        writer.write(np.ascontiguousarray(picture[..., ::-1]))
    writer.release()
    return file


class MjpegCamera:
    """Streams whatever RGB picture `self.picture` is."""

    def __init__(self, picture, fps=50):
        self.picture, self.port, self.sent, self._fps = picture, 0, 0, fps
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
                    while not stopped.wait(1 / camera._fps):
                        jpeg = cv2.imencode(".jpg", camera.picture[..., ::-1])[1].tobytes()
                        head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                        self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")
                        camera.sent += 1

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
