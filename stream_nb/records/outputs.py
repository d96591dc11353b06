"""The public records about one message or label: predictions, label results and dead letters.

Writers and readers share these types. A field that is `UNSET` is left out of the JSON.
A reader passes over the fields that a later release adds.
"""

import re
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from stream_nb.errors import InputError
from stream_nb.records.registry.extra import needing_extra
from stream_nb.records.registry.framing import HEADER_BYTES
from stream_nb.records.wire import (
    MAX_ENVELOPE_BYTES,
    Incoming,
    Location,
    Outgoing,
    TopicNames,
    envelope_bytes,
    sendable_headers,
)

if TYPE_CHECKING:  # A program that only reads these records need not load the model.
    from stream_nb.classifier.classifier import Verdict

VERSION = 1
_KEPT_OF_OVERSIZED = 1 << 16  # enough to tell what the record was
_ROOM_FOR_NOTES = 6 << 10
_MAX_REASON_LENGTH = 1000

_Record = TypeVar("_Record")


class Source(msgspec.Struct):
    """A `Location` as public records give it: an object, where the internal formats have an array."""

    topic: str
    partition: int
    offset: int

    @property
    def location(self) -> Location:
        return Location(self.topic, self.partition, self.offset)


class Evidence(msgspec.Struct):
    feature: str
    weight: float


class PersonalVerdict(msgspec.Struct):
    """One user's verdict, where it is not the shared one."""

    label: str | None
    probabilities: dict[str, float]
    unsure: bool
    actionable: bool
    decided_by: str


class PredictionRecord(msgspec.Struct, kw_only=True):
    v: int = VERSION
    id: str | None
    """Never None on the predictions topic."""
    digest: str
    label: str | None
    probabilities: dict[str, float]
    unsure: bool
    actionable: bool | UnsetType = UNSET
    """Unset in the records of the first release. Read it through `may_act`."""
    decided_by: str | UnsetType = UNSET
    users: list[str] | UnsetType = UNSET
    personal: dict[str, PersonalVerdict] | UnsetType = UNSET
    """Set if there are several users."""
    model_version: int = 0
    evidence: list[Evidence] | UnsetType = UNSET
    source: Source | UnsetType = UNSET
    """Unset for a message that came from no topic."""

    @property
    def may_act(self) -> bool:
        """Whether the mail may be moved or refused."""
        return not self.unsure if self.actionable is UNSET else self.actionable

    @classmethod
    def of(cls, verdict: "Verdict") -> Self:
        record = cls(
            id=verdict.example.id,
            digest=verdict.example.digest,
            label=verdict.label,
            probabilities=verdict.probabilities,
            unsure=verdict.unsure,
            actionable=verdict.actionable,
            decided_by=verdict.decided_by,
            model_version=verdict.model_version,
        )
        if users := verdict.example.users:
            record.users = list(users)
        if len(users) > 1:
            record.personal = {
                user: PersonalVerdict(own.label, own.probabilities, own.unsure, True, own.decided_by)
                for user, own in verdict.personal.items()
            }
        if verdict.evidence is not None:
            record.evidence = [Evidence(feature, weight) for feature, weight in verdict.evidence]
        return record


class ResultRecord(msgspec.Struct, kw_only=True):
    """What became of a label."""

    v: int = VERSION
    id: str | None
    digest: str | None
    label: str | None
    outcome: str
    reason: str | UnsetType = UNSET
    user: str | UnsetType = UNSET
    shared: bool | UnsetType = UNSET
    """For a user's label: whether the shared model took it."""
    by: str | UnsetType = UNSET
    """`person` or `machine`. Unset if the label never reached the model, and in the first release."""
    source: Source


AVRO_SCHEMAS: dict[type, str] = {PredictionRecord: "prediction.avsc", ResultRecord: "label-result.avsc"}
"""Their files in registry/schemas. A new field goes last there."""
_AVRO_START = re.compile(rb"\x00.{4}\x02", re.DOTALL)  # Confluent's framing, and then `v`
_NULLABLE = ("id", "digest", "label")


def decode_record(value: bytes | None, kind: type[_Record]) -> _Record | None:
    """None if the value is no such record. Anybody may write to a public topic.

    Raises SettingsError at Avro, if the library for it is not installed.
    """
    try:
        if value and kind in AVRO_SCHEMAS and _AVRO_START.match(value):
            return msgspec.convert(_from_avro(value, kind), kind)
        return msgspec.json.decode(value or b"", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, InputError):
        return None


def decode_object(value: bytes | None, kind: type | None) -> dict[str, Any] | None:
    """Any JSON object, whole. A record of `kind` in Avro gives the dict that it would as JSON."""
    if kind is not None and value and _AVRO_START.match(value):
        record = decode_record(value, kind)
        return decode_record(record and msgspec.json.encode(record), dict[str, Any])
    return decode_record(value, dict[str, Any])


def _from_avro(value: bytes, kind: type) -> dict[str, Any]:
    """Avro has a null where JSON leaves a field out."""
    with needing_extra("reading a stage's Avro records"):
        from stream_nb.records.registry.own_records import own_schema
    record = own_schema(AVRO_SCHEMAS[kind]).read(value[HEADER_BYTES:])
    return {name: field for name, field in record.items() if field is not None or name in _NULLABLE}


def prediction_record(topics: TopicNames, record: Incoming, id: str, verdict: "Verdict") -> Outgoing:
    prediction = PredictionRecord.of(verdict)
    prediction.id = id
    prediction.source = Source(record.topic, record.partition, record.offset)
    key = id.encode() if record.key is None else record.key
    return Outgoing(topics.predictions, msgspec.json.encode(prediction), key)


def label_result(
    topics: TopicNames,
    id: str | None,
    digest: str | None,
    label: str | None,
    source: Location,
    outcome: str,
    reason: str | None = None,
    user: str | None = None,
    shared: bool = False,
    by: str | None = None,
) -> Outgoing:
    result = ResultRecord(id=id, digest=digest, label=label, outcome=outcome, source=Source(*source))
    if user is not None:
        result.user, result.shared = user, shared
    if by is not None:
        result.by = by
    if reason is not None:
        result.reason = reason[:_MAX_REASON_LENGTH]
    return Outgoing(topics.label_results, msgspec.json.encode(result), None if id is None else id.encode())


def dead_letter(topics: TopicNames, record: Incoming, error: InputError, largest: int) -> Outgoing:
    """The record itself, with the reason and its origin. It is cut short only if its topic could not take it."""
    notes = {
        "reason": str(error)[:_MAX_REASON_LENGTH],
        "reason-code": error.code,
        "source-topic": record.topic,
        "source-partition": record.partition,
        "source-offset": record.offset,
    }
    key, value, headers = record.key, record.value, sendable_headers(record)
    if envelope_bytes(record) > MAX_ENVELOPE_BYTES:
        key, headers, notes["truncated"] = key and key[:_KEPT_OF_OVERSIZED], [], "true"
    if value is not None and len(value) + envelope_bytes(record) + _ROOM_FOR_NOTES > largest:
        value, notes["truncated"] = value[:_KEPT_OF_OVERSIZED], "true"
    if key is None and value is None:  # the client refuses to send two nulls
        value = b""
    headers += [(f"stream-nb-{name}", str(note).encode(errors="replace")) for name, note in notes.items()]
    return Outgoing(topics.dead_letters, value, key, headers)
