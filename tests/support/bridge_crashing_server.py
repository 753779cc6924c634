"""`python bridge_crashing_server.py MODEL PORT BEFORE_SAVE AFTER_SAVE BEFORE_REPLY`

Serves MODEL in a process that dies at those three points with those chances, and is replaced.
Prints where each one died. Ends when its standard input closes.
"""

import os
import random
import select
import sys
import threading

from edge_cl.firmware_bridge import serve
from edge_cl.firmware_bridge.port import Port
from edge_cl.storage.store import Store

CRASHED = 9


def crashing(function, rng, before, after):
    def maybe_die(point):
        name, chance = point
        if rng.random() < chance:
            print(name, flush=True)
            os._exit(CRASHED)

    def wrapped(*arguments):
        maybe_die(before)
        result = function(*arguments)
        maybe_die(after)
        return result

    return wrapped


def serve_until_crash(seed, model, port, *chances):
    rng = random.Random(seed)
    points = list(zip(["before_save", "after_save", "reply"], map(float, chances), strict=True))
    Store.commit = crashing(Store.commit, rng, points[0], points[1])
    Port.send = crashing(Port.send, rng, points[2], ("never", 0))
    stop = threading.Event()
    threading.Thread(target=lambda: (select.select([0], [], []), stop.set()), daemon=True).start()
    serve(model, port, stop=stop)


if __name__ == "__main__":
    for life in range(sys.maxsize):
        if not (child := os.fork()):  # A fork spares each life the imports.
            serve_until_crash(life, *sys.argv[1:])
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != CRASHED:
            sys.exit(code)
