"""Reads an input record for a person."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from stream_nb.classifier.message import Message
from stream_nb.errors import InputError, StreamNBError
from stream_nb.mail.canonical import canonical_pieces
from stream_nb.mail.parse import parse_mail
from stream_nb.monitor.rows import Row
from stream_nb.records.formats import Formats
from stream_nb.records.inputs import decode_input
from stream_nb.records.layout import Layout
from stream_nb.records.registry.registry import Registry
from stream_nb.records.wire import Incoming, Location

LINE_CHARS = 200


class Heading(NamedTuple):
    subject: str
    sender: str
    id: str | None = None
    """The id that the message brings, if any."""


def read_message(record: Incoming, layout: Layout, formats: Formats) -> Message:
    """Raises InputError at a record that the stage would not classify, and RegistryAway."""
    inbound = decode_input(record, layout, formats=formats)
    if inbound.error is not None or inbound.content is None:
        raise inbound.error or InputError("the record holds no message", "empty")
    return Message(inbound.content, inbound.id, users=inbound.users)


def heading_of(message: Message) -> Heading:
    content = message.content
    if isinstance(content, bytes):
        return _mail_heading(content, message.id)
    if subject := content.get("subject") or content.get("text"):
        sender = content.get("from") or content.get("sender") or ""
        return Heading(line(str(subject)), _sender_line(str(sender)), message.id)
    values = ", ".join(f"{name} {value}" for name, value in content.items() if value is not None)
    return Heading(line(values), "", message.id)


def _mail_heading(raw: bytes, id: str | None) -> Heading:
    """The headers alone are read in a fraction of the time. Only where they give nothing is the rest read."""
    start = next(canonical_pieces(raw), b"")
    head, blank_line, _ = start.partition(b"\n\n")
    mail = parse_mail(head)
    if not (blank_line and (mail.subject or mail.sender)):
        mail = parse_mail(raw)
    return Heading(line(mail.subject), _sender_line(mail.sender), id or mail.message_id)


def line(text: str) -> str:
    return " ".join(text.split(None, LINE_CHARS))[:LINE_CHARS]


def _sender_line(sender: str) -> str:
    """A long name is cut in its place, so that it cannot hide the address after it."""
    name, bracket, address = sender.rpartition("<")
    end = line(bracket + address)
    return (
        line(sender)
        if len(sender) <= LINE_CHARS
        else f"{line(name)[: max(0, LINE_CHARS - len(end) - 1)]} {end}".strip()
    )


def describe(
    rows: list[Row], records: Iterable[Incoming], layout: Layout, registry: Registry | None = None
) -> None:
    """Give each row the subject and sender of its record. One whose record is not among them gets none."""
    wanted = {row.source for row in rows}
    found = {}
    for record in records:
        if Location.of(record) in wanted:
            with suppress(StreamNBError):
                found[Location.of(record)] = heading_of(read_message(record, layout, Formats(registry)))[:2]
        del record  # It may be huge, and must not stay while the next is fetched.
    for row in rows:
        row.subject, row.sender = found.get(row.source, ("", ""))
