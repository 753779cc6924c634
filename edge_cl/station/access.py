"""Who may use a station's page and API."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable

from werkzeug import Request
from werkzeug.exceptions import Forbidden, Unauthorized

from ..errors import BadArgument

MIN_TOKEN_LENGTH = 16
_MAKE_ONE = "set EDGE_CL_TOKEN to the output of `openssl rand -hex 16`"


class Access:
    """`names` are host names of this machine, besides its own and its IP addresses."""

    def __init__(self, host: str, token: str | None, names: Iterable[str] = ()) -> None:
        if token is None and not _is_loopback(host):
            raise BadArgument(f"others can reach {host}, so it needs a token: {_MAKE_ONE}")
        if token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
            raise BadArgument(
                f"a token is at least {MIN_TOKEN_LENGTH} ASCII characters, without spaces: "
                f"{_MAKE_ONE}"
            )
        self._names = {name.lower() for name in names}
        if token is None and self._names:
            raise BadArgument(f"a name lets others in, so it needs a token: {_MAKE_ONE}")
        own = socket.gethostname().lower()
        self._names |= {own, f"{own}.local", host.lower()}
        self._token = token

    def check_site(self, request: Request) -> None:
        """Another site's page could send requests here, or point its own name at this address."""
        host = request.headers.get("Host", "").lower()
        name = re.sub(r":[0-9]+$", "", host).strip("[]")
        known = self._token is not None and (name in self._names or _address(name) is not None)
        if not (known or _is_loopback(name)):
            raise Forbidden("this is not a name of the station; see --server-name")
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Forbidden("pages of other sites may not use the station")

    def check_caller(self, request: Request) -> None:
        # A picture that another page embeds is asked for without an Origin.
        if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            raise Forbidden("pages of other sites may not use the station")
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if self._token is not None and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
        ):
            raise Unauthorized("send the station's token as 'Authorization: Bearer TOKEN'")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    return name == "localhost" or ((address := _address(name)) is not None and address.is_loopback)
