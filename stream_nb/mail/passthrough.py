"""Puts a verdict into a mail's headers, and leaves every other byte as it is."""

import re
from collections.abc import Mapping
from email.header import Header

PREFIX = "X-Stream-NB-"

# Like a delivery agent, this takes everything up to the first empty line for the header, well-formed or not.
_HEADER_END = {b"\n": re.compile(rb"^\n", re.MULTILINE), b"\r\n": re.compile(rb"^\r?\n", re.MULTILINE)}
_VERDICT = re.compile(rb"^x-stream-nb-[^\n]*(?:\n[ \t][^\n]*)*+\n?", re.IGNORECASE | re.MULTILINE)
# What has to stay in front: an mbox From line, and lines that would continue a header put before them.
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?(?:From [^\n]*\n)?(?:[ \t][^\n]*\n)*+")


def with_verdict(raw: bytes, verdict: Mapping[str, str]) -> bytes:
    r"""`raw` with a header for each item of `verdict`, and without any that it brought under the same prefix.

    >>> with_verdict(b"x-stream-nb-label:\n ham\nSubject: Hi\n\nText\n", {"Label": "spam"})
    b'X-Stream-NB-Label: spam\nSubject: Hi\n\nText\n'
    """
    opening = _OPENING.match(raw)
    start = opening.end() if opening else 0
    first_line = raw[start : raw.find(b"\n", start) + 1]
    newline = b"\r\n" if first_line.endswith(b"\r\n") else b"\n"
    header_end = _HEADER_END[newline].search(raw, start)
    end = header_end.start() if header_end else len(raw)
    added = b"".join(_header(name, value, newline) for name, value in verdict.items())
    return b"".join((raw[:start], added, _VERDICT.sub(b"", raw[start:end]), memoryview(raw)[end:]))


def _header(name: str, value: str, newline: bytes) -> bytes:
    """A label or a word of evidence can hold anything, and must not end the header."""
    plain = value.isascii() and value.isprintable()
    value = value if plain else "".join(c if c.isprintable() else " " for c in value)
    header = Header(value, "us-ascii" if value.isascii() else "utf-8", header_name=PREFIX + name)
    return f"{PREFIX}{name}: {header.encode(linesep=newline.decode())}".encode() + newline
