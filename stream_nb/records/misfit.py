"""Says what a value seems to be, if it is neither a JSON object nor a mail.

The mail reader makes something of any bytes, so a topic in another format would get verdicts that mean nothing.
"""

import re

import msgspec

from stream_nb.records.registry.registry import is_framed

_HEAD_BYTES = 1024
_HEADERS_BYTES = 1 << 16

_SIGNATURES = {
    b"Obj\x01": "an Avro container file",
    b"\xc3\x01": "Avro in its single-object encoding",
    b"\x1f\x8b": "compressed with gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xff\xfe": "text in UTF-16",
    b"\xfe\xff": "text in UTF-16",
    b"<?xml": "XML",
}
_USUAL_HEADER = re.compile(
    rb"(?:^|\A\xef\xbb\xbf|\r) ?(?:received|from|to|subject|date|message-id|content-type) ?:",
    re.IGNORECASE | re.MULTILINE,
)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")  # not ESC, which Japanese text uses
_MESSAGEPACK_MAP = re.compile(rb"[\x81-\x8f][\xa1-\xbf][a-zA-Z_]")
_OTHER_JSON = {
    "a JSON array; send each of its items as a record": re.compile(rb"\s*\["),
    "JSON that was encoded twice, as a string": re.compile(rb'\s*"\s*\{'),
    "JSON's null": re.compile(rb"\s*null\s*\Z"),
}


def misfit(value: bytes, takes_plain_text: bool) -> str | None:
    """None if the value can be read as a mail. Otherwise the words that follow "the record seems to be".

    >>> misfit(b"Subject: hello", False), misfit(b"hello", True), misfit(b"7,NZ,12.5", False)
    (None, None, 'plain text or CSV, and the stage reads fields')
    """
    head = value[:_HEAD_BYTES]
    if is_framed(value):
        return "Avro, Protobuf or JSON Schema in Confluent's framing; give the stage --schema-registry"
    for signature, name in _SIGNATURES.items():
        if head.startswith(signature):
            return f"{name}, and neither a JSON object nor a mail"
    if _USUAL_HEADER.search(value, 0, _HEADERS_BYTES):
        return None
    if _CONTROL.search(head.partition(b"\n\n")[0]) or _MESSAGEPACK_MAP.match(head):
        return "binary data, such as MessagePack, or Avro or Protobuf without a schema registry's framing"
    for name, start in _OTHER_JSON.items():
        if start.match(head) and _is_json(value):
            return name
    return None if takes_plain_text else "plain text or CSV, and the stage reads fields"


def _is_json(value: bytes) -> bool:
    try:
        msgspec.json.decode(value, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
