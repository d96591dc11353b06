"""Who may use the page. It shows mail and changes the model, and any web site can aim a browser at it."""

import hmac
import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from flask import Request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from stream_nb.errors import SettingsError

# Nothing limits guesses, so the token itself must be too long to guess.
LEAST_TOKEN_LENGTH = 16

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """`address` is the IP address that the server is bound to, and `names` are its other host names."""

    def __init__(self, address: str, token: str | None = None, names: Iterable[str] = ()) -> None:
        self._loopback = ipaddress.ip_address(address).is_loopback
        self._token = token
        self._names = {"localhost", *(_host_name(name) for name in names)} - {""}
        if token is None and not self._loopback:
            raise SettingsError(
                f"on {address} the page is open to the network, so it needs a token:"
                " set STREAM_NB_TOKEN or --token-file"
            )
        if token is not None and len(token) < LEAST_TOKEN_LENGTH:
            raise SettingsError(f"the token needs at least {LEAST_TOKEN_LENGTH} characters")

    def check(self, request: Request) -> None:
        host = request.headers.get("Host", "")
        if not self._is_ours(_host_name(host)):
            raise Forbidden("This host name is not the monitor's. If it should be, give it to --allow-host.")
        if self._token is not None and not hmac.compare_digest(_offered(request), self._token.encode()):
            raise Unauthorized(
                "Give the monitor's token, as the password with any user name or as a bearer token.",
                www_authenticate=WWWAuthenticate("basic", {"realm": "stream-nb", "charset": "UTF-8"}),
            )
        if request.method not in ("GET", "HEAD") and not _same_origin(request, host):
            raise Forbidden("Only the monitor's own page may send this.")

    def _is_ours(self, name: str) -> bool:
        """Another site can point a name of its own at this address, but it cannot own the address itself."""
        if name in self._names:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self._loopback
        except ValueError:
            return False


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _offered(request: Request) -> bytes:
    """Werkzeug takes a bearer token with `=` inside it for a list of parameters."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip().encode("latin-1", "replace")  # the bytes that came
    given = request.authorization
    return ((given and (given.token or given.password)) or "").encode()


def _same_origin(request: Request, host: str) -> bool:
    """Browsers send `Sec-Fetch-Site` only to loopback and over TLS, and `Origin` with every write."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.headers.get("Origin") in (None, f"http://{host}", f"https://{host}")
