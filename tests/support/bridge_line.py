"""A serial cable made of two ptys, on which bytes can be damaged, delayed or watched."""

import os
import select
import threading
import time
import tty
from contextlib import suppress
from pathlib import Path


class Line:
    """`to_server` and `to_client` map the bytes that were written to those that arrive."""

    def __init__(self, folder, baud=None, latency_s=0.0):
        self.server_port, self.client_port = str(folder / "server"), str(folder / "client")
        self.to_server = self.to_client = lambda data: data
        self._byte_s, self._latency_s = 10 / baud if baud else 0, latency_s
        self._threads = []
        self.plug_in()

    def plug_in(self):
        self._unplugged = threading.Event()
        server, client = os.openpty(), os.openpty()
        self._descriptors = [*server, *client]
        for (master, slave), name in ((server, self.server_port), (client, self.client_port)):
            tty.setraw(slave)
            os.set_blocking(master, False)
            Path(name).symlink_to(os.ttyname(slave))
        self._threads = [
            threading.Thread(target=self._carry, args=route, daemon=True)
            for route in ((client[0], server[0], "to_server"), (server[0], client[0], "to_client"))
        ]
        for thread in self._threads:
            thread.start()

    def unplug(self):
        self._unplugged.set()
        for thread in self._threads:
            thread.join()
        Path(self.server_port).unlink()
        Path(self.client_port).unlink()
        for descriptor in self._descriptors:
            os.close(descriptor)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()

    def _carry(self, source, sink, direction):
        while not self._unplugged.is_set():
            was_idle = not select.select([source], [], [], 0)[0]
            if select.select([source], [], [], 0.02)[0]:
                data = getattr(self, direction)(os.read(source, 65536))
                if self._byte_s:  # The latency is that of an adapter on the client's side.
                    late = was_idle and direction == "to_client"
                    time.sleep(len(data) * self._byte_s + late * self._latency_s)
                # As on a wire, what nobody reads is lost.
                while data and select.select([], [sink], [], 0.2)[1]:
                    with suppress(BlockingIOError):
                        data = data[os.write(sink, data) :]


class Noise:
    """Damages a share of the bursts of bytes that pass."""

    def __init__(self, rng, share):
        self.faults = 0
        self._rng, self._share, self._earlier = rng, share, [b""]

    def __call__(self, data):
        rng = self._rng
        self._earlier = [*self._earlier[-7:], data]
        if rng.random() >= self._share:
            return data
        self.faults += 1
        at, span = rng.randrange(len(data)), rng.randint(1, 8)
        return rng.choice(
            [
                data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
                data[:at] + data[at + span :],
                data[: at + span] + data[at:],
                data[:at] + rng.randbytes(span) + data[at:],
                b"",
                data + data,
                rng.choice(self._earlier) + data,
            ]
        )
