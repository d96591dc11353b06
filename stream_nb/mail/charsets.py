"""Bytes to text."""

import re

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


def decode(content: bytes, content_type: str) -> str:
    """Text in its declared charset, else in UTF-8. Bytes that do not fit stay, as escapes, and make tokens."""
    declared = _CHARSET.search(content_type)
    charset = declared[1].lower() if declared else "utf-8"
    try:
        return encodable(content.decode(_SUPERSETS.get(charset, charset), "backslashreplace"))
    except (LookupError, ValueError):
        return content.decode("utf-8", "backslashreplace")


def encodable(text: str) -> str:
    """Without lone surrogates, which JSON and UTF-7 can carry."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
