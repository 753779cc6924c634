"""The HTTP server of the operator's page."""

import logging
import re
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO
from typing import IO, Any, Self

import flask
from waitress import wasyncore
from waitress.server import create_server
from werkzeug.exceptions import Forbidden, HTTPException

from .. import errors
from ..errors import BadArgument, EdgeCLError
from .access import Access
from .api import Api
from .layout import Layout
from .station import Station

MAX_CLIENTS = 24
MAX_UPLOAD_BYTES = 8 * 2**20
IDLE_S = 10  # A connection that is silent for so long is closed.

_STATUS = {
    errors.BadArgument: 400,
    errors.BadImage: 400,
    errors.ReadOnly: 403,
    errors.UnknownLabel: 404,
    errors.Conflict: 409,
    errors.Closed: 409,
    errors.NoClasses: 409,
    errors.BudgetExceeded: 409,
    errors.Unsupported: 409,
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Server:
    """Serves from its creation until `close`. `listen` is "PORT" or "HOST:PORT".

    `save_layout` is called with a layout that the operator sets, before it takes effect.
    """

    def __init__(
        self,
        station: Station,
        listen: str = "8080",
        *,
        token: str | None = None,
        names: Iterable[str] = (),
        read_only: bool = False,
        save_layout: Callable[[Layout], None] | None = None,
    ) -> None:
        host, port = parse_address(listen)
        access = Access(host, token, names)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise EdgeCLError(
                f"cannot listen on {listen}: {error.strerror}; choose another with --listen"
            ) from error
        shown = socket.gethostname() if host in ("0.0.0.0", "::") else host
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}/"
        self._api = Api(station, read_only, save_layout)
        self._sockets: dict[int, Any] = {}
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Waiting is no fault.
        self._server: Any = create_server(
            _application(self._api, access),
            self._sockets,
            sockets=[listener],
            ident="edge-cl",
            connection_limit=MAX_CLIENTS + 2,  # Its own two sockets count.
            channel_timeout=IDLE_S,
            cleanup_interval=1,
            max_request_header_size=2**14,
            max_request_body_size=MAX_UPLOAD_BYTES,
            # Past these it would put pictures into temporary files.
            inbuf_overflow=MAX_UPLOAD_BYTES + 1,
            outbuf_overflow=MAX_UPLOAD_BYTES,
            outbuf_high_watermark=2**21,
        )
        self._thread = threading.Thread(target=self._server.run, name="edge-cl-web", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Changes that are under way are finished first."""
        self._api.close()
        self._server.task_dispatcher.shutdown()
        with suppress(OSError):  # The loop may close its trigger before this has rung it.
            self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(
        r"(?:(?:\[([0-9a-f:]+)\]|([a-z0-9.-]+)):)?([0-9]{1,5})", text.strip().lower()
    )
    if not match or int(match[3]) > 65_535:
        raise BadArgument(f"write where to listen as 8080 or 0.0.0.0:8080, not {text!r}")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


class _Request(flask.Request):
    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        return BytesIO()  # No picture is written to a disk.


def _application(api: Api, access: Access) -> flask.Flask:
    app = flask.Flask(__name__, static_folder="page", static_url_path="")
    app.request_class = _Request
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    for method, path, handler in api.routes:
        app.add_url_rule(f"/api/{path}", view_func=handler, methods=[method])

    @app.before_request
    def check() -> None:
        request = flask.request
        access.check_site(request)
        if request.endpoint not in ("page", "static"):  # The page's files hold no data.
            access.check_caller(request)
        reads = request.method in ("GET", "HEAD") or request.endpoint == api.predict.__name__
        if api.read_only and not reads:
            raise Forbidden("this station is read-only")

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(EdgeCLError)
    def refuse(error: EdgeCLError) -> tuple[dict[str, str], int]:
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500)
        return {"error": str(error)}, status

    @app.errorhandler(HTTPException)
    def refuse_request(error: HTTPException) -> tuple[dict[str, str | None], int]:
        return {"error": error.description}, error.code or 500

    return app
