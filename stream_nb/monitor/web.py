"""The page, the routes behind it, Prometheus text and the health route."""

import logging
import os
import socket
import threading
from collections.abc import Iterable
from typing import Any, Self

from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from waitress import wasyncore
from waitress.server import TcpWSGIServer, create_server
from werkzeug.exceptions import HTTPException

from stream_nb.errors import InputError, StreamNBError
from stream_nb.monitor.answers import MAX_BODY_BYTES, json_answer
from stream_nb.monitor.desk.desk import Desk
from stream_nb.monitor.desk.routes import desk_routes
from stream_nb.monitor.guard import HEADERS, Guard
from stream_nb.monitor.link import Link
from stream_nb.monitor.prometheus import exposition

THREADS = 16
"""Enough for the desk's requests that wait for Kafka, with some to spare for the views and the health route."""


def create_app(link: Link, desk: Desk, guard: Guard) -> Flask:
    app = Flask(__name__)
    app.before_request(lambda: guard.check(request))
    app.after_request(_secured)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(StreamNBError, _failure)
    app.register_blueprint(desk_routes(desk, link.board))

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(exposition(link.board.view()), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/health")
    def health() -> Response:
        answer = link.board.view().health()
        return json_answer(answer, 200 if answer["healthy"] else 503)

    @app.get("/api/state")
    def state() -> Response:
        """Subjects are read from Kafka for whoever wants the rows, which the page does not."""
        wants_rows = "figures" not in request.args
        view = link.board.view(watching=wants_rows)
        if wants_rows:
            desk.drop_forgotten(view)
        else:
            view.recent, view.unsure = [], []
        return json_answer(view)

    return app


def _secured(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


def _refusal(error: HTTPException) -> Response:
    response = json_answer({"error": error.description}, error.code or 500)
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response


def _failure(error: StreamNBError) -> Response:
    return json_answer({"error": str(error)}, 400 if isinstance(error, InputError) else 503)


class WebServer:
    """Takes its port at once, so that a wrong option fails before anything else starts."""

    def __init__(self, host: str, port: int, token: str | None = None, names: Iterable[str] = ()) -> None:
        self._socket = _listen(host, port)
        self._channels: dict[int, Any] = {}
        self._serving: tuple[TcpWSGIServer, threading.Thread] | None = None
        address, port = self._socket.getsockname()[:2]
        try:
            self._guard = Guard(address, token, [host, *names])
        except StreamNBError:
            self._socket.close()
            raise
        self.url = f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"

    def serve(self, link: Link, desk: Desk) -> None:
        """Answer requests, in the background, until the end of the `with` block."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = create_server(
            create_app(link, desk, self._guard),
            map=self._channels,
            sockets=[self._socket],
            threads=THREADS,
            max_request_body_size=16 * MAX_BODY_BYTES,  # It waits on disk, to be refused in plain words.
            ident="stream-nb",
        )
        assert isinstance(server, TcpWSGIServer)  # There is one socket.
        self._serving = server, threading.Thread(target=server.run, name="web", daemon=True)
        self._serving[1].start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._serving is not None:
            server, thread = self._serving
            server.task_dispatcher.shutdown(timeout=1)
            trigger: Any = server.trigger  # It runs a function on the server's own thread.
            trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
            thread.join(1)
        self._socket.close()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise StreamNBError(f"cannot serve the page on {host}, port {port}: {cause}") from None
