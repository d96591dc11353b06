"""A mail's identity, whichever way it was stored or sent."""

import hashlib
import re

# What a file adds in front of the first header: a byte order mark, white space, an mbox `From ` line.
_PREFIX = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,1000}(?:From [^\s:][^\n]{0,1000}\n)?")
_CHUNK = 1 << 20  # A large mail is hashed in pieces, so that it is never copied whole.


def first_header(raw: bytes) -> int:
    """Where the mail itself begins in `raw`."""
    prefix = _PREFIX.match(raw)
    return prefix.end() if prefix else 0


def mail_digest(raw: bytes) -> str:
    r"""128 bits of SHA-256, in hex. Line ends, an mbox `From ` line and closing blank lines do not count.

    >>> mail_digest(b"Subject: a\r\n\r\nb\r\n") == mail_digest(b"From x Thu Jan  1\nSubject: a\n\nb\n\n")
    True
    """
    tail = raw[-1000:]
    end = len(raw) - len(tail) + len(tail.rstrip(b"\r\n"))
    digest = hashlib.sha256()
    for start in range(first_header(raw), end, _CHUNK):
        digest.update(raw[start : min(start + _CHUNK, end)].replace(b"\r", b""))
    return digest.hexdigest()[:32]
