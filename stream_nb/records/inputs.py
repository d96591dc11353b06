"""Reads the records of the input and labels topics. `sending.py` writes them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from stream_nb.errors import InputError
from stream_nb.mail.forwarded import NOTHING_ATTACHED
from stream_nb.mail.parse import MAX_MAIL_BYTES
from stream_nb.model.people.names import user_name
from stream_nb.records.changes import Change, key_columns, read_event
from stream_nb.records.formats import Formats
from stream_nb.records.json_record import JsonRecord, pick
from stream_nb.records.judged import JUDGED_HEADER, Judged, judged_for
from stream_nb.records.layout import STANDARD, Layout
from stream_nb.records.misfit import misfit
from stream_nb.records.wire import MAX_ENVELOPE_BYTES, Incoming, envelope_bytes

ID_HEADER = "stream-nb-id"
LABEL_HEADER = "stream-nb-label"
BY_HEADER = "stream-nb-by"
USER_HEADER = "stream-nb-user"
FORWARD_HEADER = "stream-nb-empty-forward"
MAX_USERS = 1000  # of one message; Postfix takes as many recipients
MAX_NAME_LENGTH = 1000  # ids, digests and labels; a header line of a mail has at most 998 characters

By = Literal["person", "machine"]


@dataclass(slots=True)
class Inbound:
    """What a record says. Filled in as it is read, so that a refusal can still name its id and label."""

    by: By
    id: str | None = None
    label: str | None = None
    labelled: bool = False
    """Whether it brings a label, even one that cannot be read."""
    digest: str | None = None
    content: bytes | Mapping[str, Any] | None = None
    is_mail: bool = True
    error: InputError | None = None
    users: tuple[str, ...] = ()
    users_ignored: bool = False
    """Whether it names users who were not read."""
    judged: Judged | None = None
    """The verdict that `serve` has given this mail already."""
    passed_over: bool = False
    """Whether it is neither a message nor a label: a tombstone, or a record that a filter leaves out."""
    change: Change | None = None
    advice: str | None = None
    """What it shows to be wrong with the stage's options, though it could be read."""

    @property
    def user(self) -> str | None:
        """Whose label it brings. The label of a message with several users is nobody's."""
        return self.users[0] if len(self.users) == 1 else None


_USUAL = Formats()
_TOMBSTONES = (None, b"null")
_NEEDS_CHANGES = (
    "The input seems to be change events. Give --changes debezium, or each update is a new message."
)


def decode_input(
    record: Incoming, layout: Layout, with_users: bool = True, stage: str = "", formats: Formats = _USUAL
) -> Inbound:
    """Raises RegistryAway. Any fault of the record is in the result."""
    inbound = Inbound("machine", passed_over=layout.changes and record.value in _TOMBSTONES)
    try:
        if inbound.passed_over:
            return inbound
        fields = _open(record, layout, formats, inbound)
        if fields is not None and layout.changes:
            fields = _read_change(record, fields, layout, formats, inbound)
        elif fields is not None:
            _read_fields(fields, layout, inbound)
            if fields.seems_a_change_event() and not layout.is_standard:
                inbound.advice = _NEEDS_CHANGES
        if inbound.passed_over:
            return Inbound("machine", passed_over=True, advice=inbound.advice)
        _read_users(record, fields, inbound, with_users)
        inbound.judged = judged_for(stage, record)
        only_labels = inbound.change is not None and inbound.change.operation in ("update", "delete")
        if inbound.content is None and fields is not None and not only_labels:
            raise InputError(_lacking(fields, layout), "bad-record")
    except InputError as error:
        inbound.error = error
    inbound.label = inbound.label or None
    return inbound


def decode_label(
    record: Incoming, with_users: bool = True, layout: Layout = STANDARD, formats: Formats = _USUAL
) -> Inbound:
    """Raises RegistryAway. In any other layout than the standard one, feedback only names its message."""
    inbound = Inbound("person", passed_over=not layout.is_standard and record.value in _TOMBSTONES)
    try:
        if inbound.passed_over:
            return inbound
        fields = _open(record, layout, formats, inbound)
        if fields is not None:
            _read_fields(fields, layout, inbound, with_content=layout.is_standard)
        if inbound.passed_over:
            return Inbound("person", passed_over=True)
        _read_users(record, fields, inbound, with_users)
        headers = dict(record.headers)
        if LABEL_HEADER not in headers and not (fields and fields.has(layout.label)):
            where = "" if layout.is_standard else f" in the field {layout.label!r}"
            raise InputError(f"the feedback has no label{where}; a null label withdraws one", "bad-label")
        if inbound.id is None and inbound.content is None:
            if FORWARD_HEADER in headers:
                raise InputError(NOTHING_ATTACHED, "bad-record")
            where = "" if layout.is_standard else f" in the field {layout.id!r}"
            raise InputError(f"the feedback has neither an id{where} nor a message", "bad-record")
        if len(inbound.users) > 1:
            raise InputError("the feedback names several users; send one label for each", "bad-label")
        if _only_describes(inbound):
            inbound.content = None
    except InputError as error:
        inbound.error = error
    return inbound


def is_own_label(record: Incoming) -> bool:
    """Whether it has the fields that `encode_label` always writes."""
    try:
        return len(pick(record.value or b"", ("id", "label", "by"))) == 3
    except InputError:
        return BY_HEADER in dict(record.headers)


def _only_describes(feedback: Inbound) -> bool:
    """Feedback that names its message may quote it too, and the quote must not be learned as another message."""
    content = feedback.content
    is_heading = feedback.is_mail and isinstance(content, Mapping) and content.keys() <= {"subject", "from"}
    return feedback.id is not None and (feedback.digest is not None or is_heading)


def _open(record: Incoming, layout: Layout, formats: Formats, into: Inbound) -> JsonRecord | None:
    """Read the headers, and return the value's fields. A value without fields is taken as the content."""
    headers = dict(record.headers)
    into.labelled = bool(headers.get(LABEL_HEADER))
    into.id = _name(_header(headers, ID_HEADER), "id") or None
    into.label = layout.class_of(_name(_header(headers, LABEL_HEADER), "label")) or None
    into.by = _by(_header(headers, BY_HEADER), into.by)
    value = _checked_value(record)
    fields = formats.fields_in(value, layout)
    if fields is None:
        is_wanted = formats.any_bytes or JUDGED_HEADER in headers
        if not is_wanted and (seeming := misfit(value, formats.plain_text and layout.is_standard)):
            raise InputError(f"the record seems to be {seeming}", "bad-record")
        if layout.changes:
            raise InputError("the record seems to be a mail, and the stage reads change events", "bad-record")
        into.content = value
    return fields


def _read_fields(fields: JsonRecord, layout: Layout, into: Inbound, with_content: bool = True) -> None:
    into.passed_over = bool(layout.skip) and any(
        skip.applies_to(fields.name(skip.field)) for skip in layout.skip
    )
    if not into.passed_over:
        _read_names(fields, layout, into)
        if with_content:
            into.content, into.is_mail = _content(fields, layout)


def _read_names(fields: JsonRecord, layout: Layout, into: Inbound) -> None:
    into.labelled |= fields.is_set(layout.label)
    into.id = _name(fields.name(layout.id), "id") or into.id
    if (label := _name(fields.name(layout.label), "label")) is not None:
        into.label = layout.class_of(label)
    if layout.is_standard:  # in a connector's records these names may mean anything
        into.by = _by(fields.text("by"), into.by)
        into.digest = _name(fields.text("digest"), "digest") or None


def _read_change(
    record: Incoming, whole: JsonRecord, layout: Layout, formats: Formats, into: Inbound
) -> JsonRecord | None:
    """Returns the row as it is now, which a delete does not have."""
    event = read_event(whole.data, layout)
    if event is None or event.is_skipped(whole, layout):
        into.passed_over = True
        return None
    into.by, into.is_mail = "person", False  # The table says what is true, whoever wrote to it.
    row = event.after
    if row is not None:
        _read_names(row, layout, into)
        if not row.has(layout.label.partition(".")[0]):  # Debezium does not leave out a column that is null.
            into.passed_over = event.operation == "update"
            if layout.label != STANDARD.label:
                into.advice = (
                    f"The rows have no column {layout.label!r}, so they teach nothing. Check --label-field."
                )
    key = _key(record, layout, formats) if layout.id_is_key or row is None else {}
    id_columns = key if layout.id_is_key else {}
    into.change = event.change(into.label or None, layout, id_columns)
    into.id = _name(event.row_id(key, into.change, layout), "id")
    if row is not None:
        into.content, _ = row.content(id_columns)
    return row


def _key(record: Incoming, layout: Layout, formats: Formats) -> dict[str, str]:
    """The columns of the primary key. A key that is a bare value has one, without a name."""
    try:
        if not record.key:
            return {}
        fields = formats.fields_in(record.key, layout)
        return key_columns(fields) if fields else {"": _text(record.key, "key")}
    except InputError as error:
        if not layout.id_is_key:
            return {}
        raise InputError(
            f"the key gives no id ({error}); name a column with --id-field", error.code
        ) from None


def _lacking(fields: JsonRecord, layout: Layout) -> str:
    wanted = ", ".join((layout.features, layout.subject, "from", *layout.text, "html"))
    if not layout.changes and fields.seems_a_change_event():
        advice = "it seems to be a change event of Debezium's, for --changes debezium"
    else:
        advice = "--text-field and --features-field name others"
    return f"the {'row' if layout.changes else 'record'} has none of the fields {wanted}; {advice}"


def _read_users(record: Incoming, fields: JsonRecord | None, into: Inbound, with_users: bool) -> None:
    """Users who are not wanted cannot make a record fail."""
    try:
        users = _users(record, fields)
    except InputError:
        if with_users:
            raise
        into.users_ignored = True
        return
    if with_users:
        into.users = users
    else:
        into.users_ignored = bool(users)


def _users(record: Incoming, fields: JsonRecord | None) -> tuple[str, ...]:
    """The JSON field wins over the headers, as it does for the id and the label."""
    names = fields.users() if fields else []
    if not any(names):
        names = [
            _text(value, f"header {name}") for name, value in record.headers if name == USER_HEADER and value
        ]
    return checked_users(names)


def checked_users(names: Iterable[str]) -> tuple[str, ...]:
    """Each name once, in its one spelling, and without the empty one. Raises InputError at a bad one."""
    users = tuple(dict.fromkeys(user_name(name) for name in names if name))
    if len(users) > MAX_USERS:
        raise InputError(f"the record names more than {MAX_USERS:,} users", "limit")
    return users


def _content(fields: JsonRecord, layout: Layout) -> tuple[bytes | Mapping[str, Any] | None, bool]:
    content, is_mail = fields.content()
    if content is not None:
        return content, is_mail
    mail = fields.text("mail") if layout.is_standard else None
    return mail.encode() if mail else None, True


def _checked_value(record: Incoming) -> bytes:
    if record.value is None:
        raise InputError("the record's value is null", "empty")
    if not record.value or record.value.isspace():
        raise InputError("the record's value is empty", "empty")
    if len(record.value) > MAX_MAIL_BYTES:
        raise InputError(f"the record is larger than {MAX_MAIL_BYTES:,} bytes", "limit")
    if envelope_bytes(record) > MAX_ENVELOPE_BYTES:
        raise InputError(f"the key and headers take more than {MAX_ENVELOPE_BYTES:,} bytes", "limit")
    return record.value


def _header(headers: Mapping[str, bytes | None], name: str) -> str | None:
    value = headers.get(name)
    return None if value is None else _text(value, f"header {name}")


def _text(value: bytes, what: str) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise InputError(f"the {what} is not UTF-8", "bad-record") from None


def _name(value: str | None, what: str) -> str | None:
    if value is not None and len(value) > MAX_NAME_LENGTH:
        raise InputError(f"the {what} is longer than {MAX_NAME_LENGTH:,} characters", "limit")
    return value


def _by(value: str | None, default: By) -> By:
    match value:
        case None:
            return default
        case "person":
            return "person"
        case "machine":
            return "machine"
    raise InputError("'by' must be 'person' or 'machine'", "bad-label")
