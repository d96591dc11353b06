"""Makes the client write and read a huge record with fewer copies of it.

kafka-python 3.0 encodes each request into a buffer that it keeps for ever. The buffer first grows to fit the
record, then doubles for the byte after it, and is then copied. That is 96 MB for a mail of 32 MB. A response
takes more: all that keeps coming is gathered in small pieces and joined, and is then copied twice before decoding.

Both changes reach every client of the process, so they are for a command and not for a library.
"""

import ssl
from typing import Any

from kafka.errors import KafkaConnectionError
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.frame import KafkaBytes
from kafka.protocol.schemas.fields.codecs.encode_buffer import EncodeBuffer

from stream_nb.kafka.client.memory import HUGE_BYTES

_SPARE_BYTES = 1 << 16  # for the fields that follow the records
_RECEIVED_BYTES = 1 << 17  # more than a TLS record, so nothing stays behind where `select` cannot see it

_usual_ensure = EncodeBuffer.ensure
_usual_result = EncodeBuffer.result
_usual_read = KafkaBytes.read


def encode_huge_requests_in_place() -> None:
    EncodeBuffer.ensure = _ensure
    EncodeBuffer.result = _result


def decode_huge_responses_in_place() -> None:
    KafkaTCPTransport._sock_recv = KafkaSSLTransport._sock_recv = _receive
    KafkaBytes.read = _read


def _receive(transport: Any) -> tuple[bytes, Exception | None]:
    """One piece. The client comes back for more as long as the socket has any."""
    try:
        data = transport._sock.recv(_RECEIVED_BYTES)
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"", None
    except Exception as error:
        return b"", KafkaConnectionError(error)
    return data, None if data else KafkaConnectionError("socket disconnected")


def _read(frame: Any, nbytes: int | None = None) -> Any:
    """The decoder asks for all that follows the response's header, and takes a view as well as bytes."""
    if nbytes is not None or len(frame) < HUGE_BYTES:
        return _usual_read(frame, nbytes)
    start = frame.tell()
    frame.seek(len(frame))
    return memoryview(frame)[start:]


def _ensure(buffer: Any, needed: int) -> None:
    _usual_ensure(buffer, needed + _SPARE_BYTES if needed >= HUGE_BYTES else needed)


def _result(buffer: Any) -> Any:
    if buffer.pos < HUGE_BYTES:
        return _usual_result(buffer)
    request, buffer.buf = buffer.buf, bytearray(_SPARE_BYTES)
    del request[buffer.pos :]
    return request
