"""Edits to a mail's bytes that let the parser read what it would drop, or choke on."""

import binascii
import re
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from urllib.parse import quote_from_bytes

_MAX_STRETCHES = 10_000  # Ten times the parts a mail may have: rules and signatures also open with `--`.
_MAX_LINES = 20_000  # Of damaged base64; more than the text that is read.

_BOUNDARY_LINE = re.compile(rb"\n--")
_TRANSFER_ENCODING = re.compile(rb"^(content-transfer-encoding):", re.I | re.M)
_PART_WITHOUT_HEADERS = re.compile(rb"^(--.*\n)(?=[ \t])", re.M)
_MULTIPART = re.compile(
    rb"^(content-type):(?=\s{0,80}(multipart/\w{0,40})"
    rb'(?:.{0,400}?boundary\s?=\s?(?:"([^"\n]{1,200})|([^\s;]{1,200})))?)',
    re.I | re.M | re.S,
)
_BASE64_RUN = re.compile(rb"[A-Za-z0-9+/]+")


def fair_share(lengths: Sequence[int], size: int) -> int:
    """A length to cut each at, so that together they fit in `size` and no long one crowds out the others.

    >>> fair_share([10, 500], 100)
    75
    """
    share = size
    while sum(min(length, share) for length in lengths) > size:
        share = share * 3 // 4
    return share


def abridged(pieces: Callable[[], Iterable[bytes]], size: int) -> bytes:
    """At most `size` bytes of a mail: the opening of every part, so that text after an attachment stays.

    `pieces` gives the mail cut before line ends, and is gone through twice.
    """
    edges, length = [0], 0
    for piece in pieces():
        lines = islice(_BOUNDARY_LINE.finditer(piece), _MAX_STRETCHES - len(edges))
        edges += [length + line.start() for line in lines]
        length += len(piece)
    stretches = list(pairwise([*edges, length]))
    share = fair_share([end - begin for begin, end in stretches], size)
    kept, start = [], 0
    for piece in pieces():
        for begin, end in stretches[bisect(edges, start) - 1 : bisect(edges, start + len(piece))]:
            kept.append(piece[max(begin - start, 0) : max(min(end, begin + share) - start, 0)])
        start += len(piece)
    return b"".join(kept)


def mended(raw: bytes) -> bytes:
    """The mail with plain boundaries, empty multiparts as text, and transfer encodings left to the caller.

    A space before its colon hides a header from the parser, whose decoders give up on a whole part for
    one bad byte. `decode_leniently` takes their place.
    """

    def rewritten(header: re.Match[bytes]) -> bytes:
        name, kind, quoted, bare = header.groups()
        boundary = quoted or bare
        opening = raw.find(b"\n--" + boundary, header.end()) if boundary else -1
        if opening < 0 or raw.startswith(b"--", opening + 3 + len(boundary)):
            return name + b": text/plain;"
        escaped = quote_from_bytes(boundary).encode()  # RFC 2231, as the parser cuts at any semicolon
        return b"%b: %b; boundary*=utf-8''%b\n%b :" % (name, kind, escaped, name)

    whole = _MULTIPART.sub(rewritten, raw)
    return _TRANSFER_ENCODING.sub(rb"\1 :", _PART_WITHOUT_HEADERS.sub(rb"\1\n", whole))


def decode_leniently(content: bytes, encoding: str) -> bytes:
    r"""Undo a transfer encoding, keeping what is not encoded as it stands.

    >>> decode_leniently(b"emVi\ncmE\n-- a footer", "base64")
    b'zebra\n-- a footer'
    """
    if "quoted-printable" in encoding:
        return binascii.a2b_qp(content)
    if "base64" not in encoding:
        return content
    with suppress(binascii.Error):
        return binascii.a2b_base64(content.replace(b"\n", b""), strict_mode=True)
    encoded: list[bytes] = []
    plain = []
    for line in content.split(b"\n", _MAX_LINES)[:_MAX_LINES]:
        runs = _BASE64_RUN.findall(line)
        # Prose has short words; a line of base64 is one run, or a few where it is damaged.
        if len(runs) == 1 or any(len(run) > 24 for run in runs):
            encoded.append(b"".join([*runs, b" "] if b"=" in line else runs))
        elif runs:
            plain.append(line)
    if 2 * sum(len(line) % 4 == 0 for line in encoded) >= len(encoded):
        # Lines hold whole groups of four, so one that has lost a letter need not shift the next.
        encoded = [line + b" " if len(line) % 4 else line for line in encoded]
    blocks = [block[:-1] if len(block) % 4 == 1 else block for block in b"".join(encoded).split()]
    return b"\n".join([b"".join(binascii.a2b_base64(block + b"==") for block in blocks), *plain])
