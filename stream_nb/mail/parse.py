"""Raw mail to headers and readable text. A malformed mail yields whatever can be read of it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import msgspec
from fast_mail_parser import MimeStructureError, ParseError, PyLazyMimePart, parse_email_tree

from stream_nb.errors import InputError
from stream_nb.mail import repair
from stream_nb.mail.canonical import canonical_pieces
from stream_nb.mail.html import read_html
from stream_nb.mail.normalise import ZERO_WIDTH

MAX_MAIL_BYTES = 32 << 20  # Large providers stop at 25 MB.
MAX_DEPTH = 32
MAX_PARTS = 1000
# Past the limits above a mail is refused. Past those below, the rest is not read.
MAX_PARSED_BYTES = 1 << 20  # The parser takes up to a hundred times the size of what it is given.
MAX_HEADERS = 200  # Distinct names.
MAX_HEADER_CHARS = 4000  # Under one name.
MAX_TEXT_CHARS = 32_000  # Some ten pages.
MAX_MARKUP_CHARS = 4000
MAX_PART_CHARS = 300_000  # Of one text part, and of the HTML parts together.

_SMALL_BYTES = 16_000  # A mail of this size can harm neither the parser nor the memory, so is not cut.
_HEADER_BUDGET = 32_000  # Past this many characters in all, headers are cut to the length of a label.
_COPIED_BYTES = 16 << 20  # The parser copies the mail for each level of forwarding, up to 256 times.
_LABEL_CHARS = 200  # Of a part's type and of its file name.

_CHARSET = re.compile(r"""charset\s*+=\s*+["']?([\w.:-]{1,40})""", re.I | re.A)
# Mail clients read these labels as their supersets (WHATWG Encoding), and senders rely on it.
_SUPERSETS = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "x-gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "x-sjis": "cp932",
    "windows-31j": "cp932",
    "iso-2022-jp": "iso2022_jp_ext",
    "euc-kr": "cp949",
    "ks_c_5601-1987": "cp949",
    "iso-8859-1": "cp1252",
    "iso-8859-8-i": "iso8859_8",
    "windows-874": "cp874",
    "us-ascii": "utf-8",
    # Python's own codecs are no charsets, and punycode takes quadratic time.
    **dict.fromkeys(["punycode", "idna", "unicode_escape", "raw_unicode_escape"], "utf-8"),
}

Headers = dict[str, list[str]]


class Mail(msgspec.Struct, frozen=True, gc=False):
    """What is read of a mail. Its size is bounded, however large the mail was."""

    headers: Headers  # Under their names as the sender wrote them.
    text: str  # Every text part, and the visible text of every HTML part.
    markup: str  # HTML tags with their attributes; the types and file names of the parts.

    @property
    def message_id(self) -> str | None:
        """The Message-ID without its angle brackets."""
        value = _header(self.headers, "message-id")
        return (value.partition("<")[2].partition(">")[0] if "<" in value else value).strip() or None

    @property
    def subject(self) -> str:
        return _header(self.headers, "subject")

    @property
    def sender(self) -> str:
        return _header(self.headers, "from")


def compose_mail(subject: str = "", sender: str = "", text: str = "", html: str = "") -> Mail:
    """A mail from fields that are decoded already."""
    given = {"From": sender, "Subject": subject}
    headers = {name: [_encodable(value[:MAX_HEADER_CHARS])] for name, value in given.items() if value}
    return _assemble(headers, [_encodable(text[:MAX_PART_CHARS])], [_encodable(html[:MAX_PART_CHARS])], [])


def parse_mail(raw: bytes) -> Mail:
    r"""Read a mail. Only one past a limit of size, depth or parts is refused, with an InputError.

    >>> parse_mail(b"Subject: =?utf-8?q?caf=C3=A9?=\n\nhello").subject
    'café'
    """
    raw = _within_limits(raw)
    try:
        return _read(raw, mended=False)
    except ParseError:
        pass
    try:
        return _read(repair.mended(raw), mended=True)
    except MimeStructureError:
        raise _too_deep() from None
    except ParseError:
        return _assemble({}, [_decode(raw, "")], [], [])


def _within_limits(raw: bytes) -> bytes:
    """What the parser can safely be given. It recurses without a limit, and deep nesting ends the process."""
    if len(raw) > MAX_MAIL_BYTES:
        raise InputError(f"the mail is larger than {MAX_MAIL_BYTES >> 20} MiB", "limit")
    pieces = partial(canonical_pieces, raw)
    raw = b"".join(pieces()) if len(raw) <= MAX_PARSED_BYTES else repair.abridged(pieces, MAX_PARSED_BYTES)
    if len(raw) <= _SMALL_BYTES:
        return raw
    types = raw.lower().count(b"content-type:")
    if types > MAX_PARTS:
        raise _too_many_parts()
    size = _COPIED_BYTES // min(types + 1, 256)
    return raw if len(raw) <= size else repair.abridged(lambda: [raw], size)


def _read(raw: bytes, mended: bool) -> Mail:
    """One pass of the parser. Until the mail is mended, any sign that words were lost is a ParseError."""
    root = parse_email_tree(raw, mode="lazy")
    eight_bit = not raw.isascii()
    texts: list[str] = []
    pages: list[str] = []
    labels: list[str] = []
    for count, part in enumerate(_walk(root, 0) if root.children else [root]):
        if count > MAX_PARTS:
            raise _too_many_parts()
        kind, name = part.content_type[:_LABEL_CHARS], part.filename[:_LABEL_CHARS]
        if count or name:
            labels.append(f"{kind} {name} {name.replace('.', ' ')}")
        if count or " " in "".join(part.headers):
            texts += _text_among_headers(part, count > 0)
        if (kind.startswith(("text", "message")) or "/" not in kind) and not part.is_message:
            (pages if kind == "text/html" else texts).append(_text(part, mended, eight_bit))
        elif not mended and kind.startswith("multipart") and not part.children:
            raise ParseError
    return _assemble(root.headers if len(raw) <= _SMALL_BYTES else _cut(root.headers), texts, pages, labels)


def _cut(headers: Headers) -> Headers:
    kept = {}
    budget = _HEADER_BUDGET
    for name, values in islice(headers.items(), MAX_HEADERS):
        text = "\0".join(values[:MAX_HEADERS])[: MAX_HEADER_CHARS if budget > 0 else _LABEL_CHARS]
        budget -= len(text)
        kept[name[:_LABEL_CHARS]] = text.split("\0", MAX_HEADERS)
    return kept


def _walk(part: PyLazyMimePart, depth: int) -> Iterator[PyLazyMimePart]:
    if depth > MAX_DEPTH:
        raise _too_deep()
    yield part
    for child in part.children:
        yield from _walk(child, depth + 1)


def _text_among_headers(part: PyLazyMimePart, inner: bool) -> list[str]:
    """Lines of text that no blank line set off, and the subject of a forwarded mail."""
    return [
        " ".join([name, *values])
        for name, values in part.headers.items()
        if " " in name.rstrip() or (inner and (name == "Subject" or not values[0]))
    ]


def _text(part: PyLazyMimePart, mended: bool, eight_bit: bool) -> str:
    content = part.content or b""
    if mended:
        content = repair.decode_leniently(
            content, _header(part.headers, "content-transfer-encoding ").lower()
        )
    elif eight_bit and "quoted" in _header(part.headers, "content-transfer-encoding").lower():
        raise ParseError  # The parser drops 8-bit bytes from quoted-printable.
    return _decode(content, _header(part.headers, "content-type"))


def _header(headers: Headers, name: str) -> str:
    if values := headers.get(name.title()):
        return values[0]
    size = len(name)
    for key in headers:
        if len(key) == size and key.lower() == name:
            return headers[key][0]
    return ""


def _decode(content: bytes, content_type: str) -> str:
    """Text in its declared charset, else in UTF-8. Bytes that do not fit stay, as escapes, and make tokens."""
    declared = _CHARSET.search(content_type)
    charset = declared[1].lower() if declared else "utf-8"
    content = content[:MAX_PART_CHARS]
    try:
        return _encodable(content.decode(_SUPERSETS.get(charset, charset), "backslashreplace"))
    except (LookupError, ValueError):
        return content.decode("utf-8", "backslashreplace")


def _encodable(text: str) -> str:
    """Without lone surrogates, which JSON and UTF-7 can carry."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _assemble(headers: Headers, texts: list[str], pages: list[str], labels: list[str]) -> Mail:
    if any(pages):
        text, markup = read_html(" ".join(pages)[:MAX_PART_CHARS])
        texts, labels = [text, *texts], [*labels, markup]
    text = "\n".join(texts)
    if len(text) > MAX_TEXT_CHARS:  # Blank space must not push the words out.
        text = " ".join(ZERO_WIDTH.sub("", text).split(None, MAX_TEXT_CHARS))[:MAX_TEXT_CHARS]
    return Mail(headers, text, " ".join(labels)[:MAX_MARKUP_CHARS])


def _too_deep() -> InputError:
    return InputError(f"the mail's MIME parts nest more than {MAX_DEPTH} deep", "limit")


def _too_many_parts() -> InputError:
    return InputError(f"the mail has more than {MAX_PARTS} MIME parts", "limit")
