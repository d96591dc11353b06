"""Confluent's framing of a value: a zero byte, the id of a schema in four bytes, and the body."""

HEADER_BYTES = 5


def is_framed(value: bytes) -> bool:
    return len(value) >= HEADER_BYTES and value[0] == 0


def schema_id(value: bytes) -> int:
    return int.from_bytes(value[1:HEADER_BYTES])


def framed(id: int, body: bytes) -> bytes:
    return id.to_bytes(HEADER_BYTES) + body
