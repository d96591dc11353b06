"""The limits on a mail, and the guards that keep a hostile one from harming the parser."""

import re

from stream_nb.errors import InputError
from stream_nb.mail.repair import abridged

# Past these a mail is refused.
MAX_MAIL_BYTES = 32 << 20  # Large providers stop at 25 MB.
MAX_DEPTH = 32
MAX_PARTS = 1000

# Past these the rest is not read.
MAX_PARSED_BYTES = 1 << 20  # The parser takes up to forty times the size of what it is given.
MAX_PART_CHARS = 300_000  # Of one text part, and of the HTML parts together.
MAX_TEXT_CHARS = 32_000  # Some ten pages.
MAX_MARKUP_CHARS = 4000
MAX_HEADERS = 200  # Distinct names.
MAX_HEADER_CHARS = 4000  # Under one name.

SMALL_BYTES = 16_000  # A mail of this size can harm neither the parser nor the memory, so needs no guard.
_COPIED_BYTES = 16 << 20  # The parser copies the mail for each level of forwarding, up to 256 times.
_MAX_DASHED_LINES = 20_000  # Any line that opens with `--` may open a part.
_FEW_ENCODED_WORDS = 50
_LINE = 998  # RFC 5322. The parser's time grows with the square of the encoded words in a line.

_LONG_LINE = re.compile(rb"^.{%d,}" % (_LINE + 1), re.M)
_MAY_BE_A_MESSAGE = re.compile(
    rb"content-type:\s*+(?!text|image|application|audio|video|multipart/(?:mixed|alternative|related|signed))"
)


def made_safe(raw: bytes) -> tuple[bytes, bool]:
    """What the parser can be given, and whether it must be kept from undoing transfer encodings.

    The parser recurses without a limit, and thousands of nested parts end the process. They are counted
    here, but could also hide in an encoded, forwarded mail.
    """
    if len(raw) <= SMALL_BYTES:
        return raw, False
    lowered = raw.lower()
    types = lowered.count(b"content-type:")
    if types > MAX_PARTS:
        raise too_many_parts()
    if len(raw) > (size := _COPIED_BYTES // min(types + 1, 256)):
        raw = abridged([raw].copy, size)
    if len(raw) > 3 * _MAX_DASHED_LINES and raw.count(b"\n--") > _MAX_DASHED_LINES:
        raw = b"\n--".join(raw.split(b"\n--", _MAX_DASHED_LINES)[:-1])
    if raw.count(b"=?") > _FEW_ENCODED_WORDS:
        raw = _LONG_LINE.sub(_folded, raw)
    return raw, bool(_MAY_BE_A_MESSAGE.search(lowered))


def _folded(match: re.Match[bytes]) -> bytes:
    line = match[0]
    return b"\n ".join(line[at : at + _LINE] for at in range(0, len(line), _LINE)) if b"=?" in line else line


def too_deep() -> InputError:
    return InputError(f"the mail's MIME parts nest more than {MAX_DEPTH} deep", "limit")


def too_many_parts() -> InputError:
    return InputError(f"the mail has more than {MAX_PARTS} MIME parts", "limit")
