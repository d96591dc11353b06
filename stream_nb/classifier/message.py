"""A message as a source or a topic gives it, before its features are extracted, and what identifies it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from stream_nb.mail.parse import Mail

_MAX_MESSAGE_ID_LENGTH = 998  # the longest line a mail may have; past it the digest is the id
_canonical_json = msgspec.json.Encoder(order="sorted").encode


@dataclass(slots=True)
class Message:
    content: bytes | Mapping[str, Any]
    """A raw mail, or a record's fields."""
    id: str | None = None
    label: str | None = None
    origin: str = ""
    """Where it came from, for error messages: a path, or a path and a line."""
    users: tuple[str, ...] = ()
    """Whose message it is. Its label is that user's if there is exactly one."""


def bare_id(id: str) -> str:
    """A Message-ID is the same id with or without its angle brackets."""
    return id.strip().removeprefix("<").removesuffix(">")


def ledger_key(id: str, digest: str) -> tuple[str, str]:
    """What a model's ledger knows a message by, whether a stage, a command or a program teaches it."""
    return bare_id(id), digest


def lasting_key(id: str, digest: str, lasting_digest: str) -> tuple[str, str]:
    """A ledger key that a mail has both before and after delivery. Without a Message-ID, its id is a digest too."""
    return ledger_key(lasting_digest if id == digest else id, lasting_digest)


def own_id(mail: "Mail") -> str:
    """The id of a raw mail that was given none: its Message-ID, or else its digest."""
    message_id = mail.message_id
    if message_id is None or len(message_id) > _MAX_MESSAGE_ID_LENGTH:
        return mail.digest
    return message_id


def record_digest(record: Mapping[str, Any]) -> str:
    """128 bits of the SHA-256 of a record's JSON, with the names sorted."""
    from stream_nb.model.python_values import (
        builtin_throughout,  # It loads numpy, which no mail source needs.
    )

    return hashlib.sha256(_canonical_json(builtin_throughout(record))).hexdigest()[:32]
