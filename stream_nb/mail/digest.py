"""A mail's identity, whichever way it was stored or sent."""

import hashlib
from collections.abc import Iterable

from stream_nb.mail.canonical import canonical_pieces


def mail_digest(raw: bytes) -> str:
    r"""128 bits of SHA-256, in hex. Mails with the same digest have the same tokens.

    >>> mail_digest(b"Subject: a\r\n\r\nb\r\n") == mail_digest(b"From x Thu Jan  1\nSubject: a\n\nb\n\n")
    True
    """
    return digest_of(canonical_pieces(raw))


def digest_of(pieces: Iterable[bytes]) -> str:
    """The digest of a mail that is in canonical form already."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:32]
