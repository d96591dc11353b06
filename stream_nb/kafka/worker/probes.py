"""Serves one worker's /live and /ready over HTTP."""

import json
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from stream_nb.errors import StreamNBError
from stream_nb.kafka.worker.vitals import Vitals

log = logging.getLogger(__name__)


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, vitals: Vitals) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.checks = {"live": vitals.why_not_live, "ready": vitals.why_not_ready}
        super().__init__((host, port), _Handler)

    def handle_error(self, *_: Any) -> None:
        log.debug("A probe went unanswered", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5  # seconds for which a silent client may hold a thread

    def do_GET(self) -> None:
        route = self.path.partition("?")[0].strip("/")
        if route in self.server.checks:
            reasons = self.server.checks[route]()
            status = HTTPStatus.SERVICE_UNAVAILABLE if reasons else HTTPStatus.OK
            self._answer(status, {route: not reasons, "reasons": reasons})
        else:
            self._answer(HTTPStatus.NOT_FOUND, {"error": "The routes are /live and /ready."})

    do_HEAD = do_GET

    def _answer(self, status: HTTPStatus, content: object) -> None:
        body = f"{json.dumps(content)}\n".encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Probes come every few seconds, and would drown the log."""


@contextmanager
def serve_probes(host: str, port: int, vitals: Vitals) -> Iterator[str]:
    """Serves on a thread of its own, for the length of the block. Gives the server's URL."""
    try:
        server = _Server(host, port, vitals)
    except (OSError, TypeError) as error:  # The second is for a host name that cannot be encoded.
        cause = getattr(error, "strerror", None) or error
        raise StreamNBError(f"cannot serve /live and /ready on {host}, port {port}: {cause}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}"
        finally:
            server.shutdown()
