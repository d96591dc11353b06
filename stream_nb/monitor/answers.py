"""How the routes read requests and word their answers."""

import threading
from typing import TypeVar

import msgspec
from flask import Response, request
from werkzeug.exceptions import RequestEntityTooLarge, TooManyRequests, UnsupportedMediaType

from stream_nb.errors import InputError

# A pasted mail is held in memory several times over, and its attachments hardly bear on the verdict.
MAX_BODY_BYTES = 4 << 20

_Request = TypeVar("_Request")


class Turnstile:
    """Limits how many requests wait for the stage at once."""

    def __init__(self, places: int) -> None:
        self._places = threading.BoundedSemaphore(places)

    def __enter__(self) -> None:
        if not self._places.acquire(blocking=False):
            raise TooManyRequests("Earlier requests are still waiting for the stage. Try again in a moment.")

    def __exit__(self, *_: object) -> None:
        self._places.release()


def raw_body(kind: str = "application/octet-stream") -> bytes:
    """No form can send the types in use, and a script on another site would have to ask first."""
    if request.mimetype != kind:
        raise UnsupportedMediaType(f"Send {kind}.")
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise RequestEntityTooLarge(
            f"The page takes at most {MAX_BODY_BYTES >> 20} MiB. Leave attachments out."
        )
    return request.get_data()


def json_body(kind: type[_Request], what: str) -> _Request:
    try:
        return msgspec.json.decode(raw_body("application/json"), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the request is no {what}: {error}") from None


def arguments(kind: type[_Request]) -> _Request:
    """Those of the address. An empty one is not given."""
    try:
        return msgspec.convert(
            {name: text for name, text in request.args.items() if text}, kind, strict=False
        )
    except msgspec.ValidationError as error:
        raise InputError(f"the address cannot be used: {error}") from None


def json_answer(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")
