import base64
import tracemalloc

import pytest

from stream_nb import mail_features
from stream_nb.errors import InputError
from stream_nb.mail.html import MAX_TAG_CHARS, read_html
from stream_nb.mail.limits import MAX_DEPTH, MAX_MAIL_BYTES, MAX_PARTS
from stream_nb.mail.parse import parse_mail
from stream_nb.model.hashed.tokens import HashedTokens

MULTIPART = b"Content-Type: multipart/mixed; boundary=b\n\n"
HTML = b"Content-Type: text/html\n\nzebra "


def nested(depth):
    levels = (b"Content-Type: multipart/mixed; boundary=%d_\n\n--%d_\n" % (n, n) for n in range(depth))
    return b"".join(levels) + b"\nzebra"


def parts(count):
    return MULTIPART + b"--b\n\nzebra\n" * count + b"--b--"


def forwarded_in_base64(raw):
    return b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(raw)


def test_a_mail_at_the_limits_of_depth_and_parts_is_read():
    assert "zebra" in parse_mail(nested(MAX_DEPTH)).text
    assert "zebra" in parse_mail(parts(MAX_PARTS)).text


REFUSED = {
    "larger than 32 MiB": lambda: b"x" * (MAX_MAIL_BYTES + 1),
    "nest more than 32": lambda: nested(MAX_DEPTH + 1),
    "more than 32 deep": lambda: nested(500),
    "parts nest": lambda: b"Content-Type: message/rfc822\n\n" * 300 + b"x" * 1_000_000,
    "more than 1000": lambda: parts(MAX_PARTS + 1),
    "1000 MIME parts": lambda: parts(200_000),
    # Given to the parser, these two would overflow its stack and end the process.
    "has more than": lambda: nested(15_000),
    "MIME parts": lambda: forwarded_in_base64(nested(13_000)),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_mail_past_a_limit_is_refused_with_its_reason(reason):
    with pytest.raises(InputError, match=reason) as caught:
        parse_mail(REFUSED[reason]())
    assert caught.value.code == "limit"


def test_text_after_a_25_mb_attachment_is_read_without_copying_the_mail():
    picture = b"--b\nContent-Type: image/png; name=a.png\nContent-Transfer-Encoding: base64\n\n"
    raw = MULTIPART + (picture + (b"A" * 76 + b"\n") * 33_000) * 10 + b"--b\n\nzebra\n--b--\n"
    raw = raw.replace(b"\n", b"\r\n")
    tracemalloc.start()
    try:
        mail = parse_mail(raw)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(raw) > 25_000_000
    assert mail.text.strip() == "zebra"
    assert "a.png" in mail.markup
    assert peak < 6_000_000


@pytest.mark.parametrize("attribute", [" a{}", ' a{}=">"', ' ="{}'])
def test_tags_are_read_as_spaces_from_one_that_is_too_long(attribute):
    def text(count):
        attributes = "".join(map(attribute.format, range(count)))
        return read_html(f"<p hidden>before</p><p{attributes}><p hidden>after</p>")[0]

    assert not text(MAX_TAG_CHARS // 20).split()
    assert "after" in text(MAX_TAG_CHARS)
    assert "before" not in text(MAX_TAG_CHARS)


def test_the_subject_is_kept_behind_any_number_of_headers():
    raw = b"".join(b"h%d: w\n" % n for n in range(5000)) + b"Subject: zebra\n\nhello"
    assert parse_mail(raw).subject == "zebra"


HOSTILE = {
    "nested tags": lambda: b"Content-Type: text/html\n\n" + b"<div>" * 50_000 + b"zebra",
    "unclosed formatting": lambda: (
        HTML + b"<p>" + b"".join(b"<b a=%d>" % n for n in range(2400)) + b"<p>x" * 2400
    ),
    "repeated body": lambda: HTML + b"".join(b"<body a%d b%d>" % (n, n) for n in range(5000)),
    "frameset": lambda: b"Content-Type: text/html\n\n<frameset>zebra",
    "encoded words": lambda: b"Subject:" + b" =?" * 300_000 + b"\n\nzebra",
    "many headers": lambda: b"".join(b"h%d: w%d\n" % (n, n) for n in range(50_000)) + b"\nzebra",
    "many words": lambda: b"\nzebra " + b" ".join(b"%x" % n for n in range(500_000)),
    "combining marks": lambda: ("\nzebra a" + "\u0301\u0316" * 100_000).encode(),
    "blank space first": lambda: ("\n" + " \u200b" * 50_000 + "zebra").encode(),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_mail_within_the_limits_is_read_and_gives_a_bounded_record(kind):
    tokens = mail_features(HOSTILE[kind]())["mail"]
    assert "zebra" in tokens.names().values()
    assert len(stored := tokens.to_bytes()) < 60_000
    assert HashedTokens.from_bytes(stored) == tokens
