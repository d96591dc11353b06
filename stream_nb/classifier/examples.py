"""Gives each message its id, digest and features, the same way on the stage and off it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from stream_nb.classifier.message import Message, ledger_key, own_id, record_digest
from stream_nb.errors import InputError, LaterVersionError
from stream_nb.mail.features import extract, token_names
from stream_nb.mail.parse import Mail, compose_mail, parse_mail
from stream_nb.mail.sender import sender_of
from stream_nb.model.features import Features
from stream_nb.model.ledger import Lesson
from stream_nb.model.people.likeness import SenderCode
from stream_nb.model.people.names import user_name
from stream_nb.model.sender import Sender

Extractor = Callable[[Any], Features]
"""A program's own features, from a raw mail's bytes or a record's fields."""

MAIL_FIELDS = {"subject": "subject", "from": "sender", "text": "text", "html": "html"}


@dataclass(slots=True)
class Example:
    id: str | None
    """None for a record that brings none."""
    digest: str
    label: str | None
    features: Features
    mail: Mail | None = None
    users: tuple[str, ...] = ()
    """In their checked spelling, and each once."""
    source: Mail | None = None
    """The mail, also where the features are a program's own."""

    @property
    def sender(self) -> Sender | None:
        """Read on each use, so that it costs nothing where there are no users and no rules."""
        mail = self.mail or self.source
        return None if mail is None else sender_of(mail)

    @property
    def user(self) -> str | None:
        """Whose label it brings. The label of a message with several users is nobody's."""
        return self.users[0] if len(self.users) == 1 else None

    def lesson(self, label: str | None, by: Literal["person", "machine"], time: float | None) -> Lesson:
        sender = SenderCode.of(self.sender) if self.user else None
        return Lesson(self.features, label, self.key, by, time, user=self.user, sender=sender)

    @property
    def key(self) -> tuple[str, str] | None:
        """What the model's ledger knows this message by."""
        return None if self.id is None else ledger_key(self.id, self.digest)

    def names(self) -> Mapping[int, str] | None:
        """The readable word behind each hashed token."""
        return None if self.mail is None else token_names(self.mail)


def prepare(
    messages: Sequence[Message],
    reads_mail: bool,
    extractor: Extractor | None = None,
    ignored_headers: tuple[str, ...] = (),
) -> list[Example | InputError]:
    """One example, or the reason why there is none, for each message."""
    results: list[Example | InputError] = []
    for message in messages:
        try:
            results.append(_example(message, reads_mail, extractor))
        except InputError as error:
            results.append(error)
    mails = [(item, item.mail) for item in results if isinstance(item, Example) and item.mail is not None]
    if mails:
        for (example, _), tokens in zip(
            mails, extract([mail for _, mail in mails], ignored_headers), strict=True
        ):
            example.features = {**example.features, **tokens} if example.features else tokens
    return results


def _example(message: Message, reads_mail: bool, extractor: Extractor | None) -> Example:
    content = message.content
    if isinstance(content, bytes):
        mail = parse_mail(content)
        example = Example(message.id or own_id(mail), mail.digest, message.label, {}, mail)
    else:
        example = Example(message.id, record_digest(content), message.label, content)
        if reads_mail and extractor is None:
            example.features, example.mail = split_off_mail(content)
    if message.users:
        example.users = tuple(dict.fromkeys(map(user_name, message.users)))
    if extractor is not None:
        example.source = example.mail
        example.features, example.mail = _own_features(extractor, content), None
    return example


def split_off_mail(record: Features) -> tuple[Features, Mail | None]:
    """A record's other fields, and the mail that its `MAIL_FIELDS` make, if it has any."""
    parts: dict[str, str] = {}
    rest: dict[Any, Any] = {}
    for name, value in record.items():
        part = MAIL_FIELDS.get(name.lower()) if isinstance(name, str) else None
        if part is not None and isinstance(value, str | int | float):
            parts[part] = f"{parts[part]}\n{value}" if part in parts else str(value)  # `Text` and `text`
        else:
            rest[name] = value
    return rest, compose_mail(**parts) if parts else None


def _own_features(extractor: Extractor, content: bytes | Mapping[str, Any]) -> Features:
    try:
        return extractor(content)
    except (InputError, LaterVersionError):
        raise
    except Exception as error:  # its text may quote the mail, so only its type is told
        raise InputError(f"the program's feature function raised {type(error).__name__}") from error
