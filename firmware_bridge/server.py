"""Serving a model on a port."""

import logging
import threading
from concurrent import futures
from contextlib import ExitStack, closing

from ..inputs.numbers import whole_number
from ..inputs.sizes import parse_size
from ..learner import Learner, PathLike
from .camera import Capture
from .port import Port, seconds
from .protocol import BUSY_INTERVAL_S, DEFAULT_BAUD, Status
from .service import Service, Settings
from .sessions import Responder, is_request, reply_to

log = logging.getLogger(__package__)

_IDLE_S = 0.1  # how soon a stop or an abandoned lesson is noticed


def serve(
    model: Learner | PathLike,
    port: PathLike,
    *,
    baud: int = DEFAULT_BAUD,
    capture: Capture | None = None,
    read_only: bool = False,
    lesson_timeout_s: float = 300,
    max_image: int | str = "4MiB",
    max_budget: int | str | None = None,
    dtr: bool = False,
    wait: bool = False,
    stop: threading.Event | None = None,
) -> None:
    """Answer commands on `port`, a device path or a pyserial URL, until `stop` is set.

    `capture` returns an image whenever a client asks for the server's camera. `max_budget`
    bounds the budget of an uploaded model; by default it is that of the served one. With `wait`,
    a port that is missing at the start is waited for, as one that vanishes later always is.
    """
    with ExitStack() as stack:
        if not isinstance(model, Learner):
            model = stack.enter_context(Learner.open(model, read_only=read_only))
        settings = Settings(
            capture,
            read_only,
            seconds(lesson_timeout_s, "lesson_timeout_s"),
            whole_number(parse_size(max_image), "max_image", 1, 2**30),
            model.snapshot().budget_bytes if max_budget is None else parse_size(max_budget),
        )
        line = stack.enter_context(closing(Port(port, baud, dtr=dtr, wait=wait)))
        log.info("serving %d classes on %s at %d baud", len(model.labels), line.url, baud)
        _answer(line, Service(model, settings), stop or threading.Event())


def _answer(port: Port, service: Service, stop: threading.Event) -> None:
    responder = Responder(service)
    # The work is done on a second thread only so that this one can say "busy" meanwhile.
    with futures.ThreadPoolExecutor(1, "edge-cl-serve") as worker:
        while not stop.is_set():
            for frame in filter(is_request, port.receive(_IDLE_S)):
                job = worker.submit(responder.respond, frame)
                while futures.wait([job], BUSY_INTERVAL_S).not_done:
                    port.send(reply_to(frame, Status.BUSY))
                if reply := job.result():
                    port.send(reply)
            service.expire()
