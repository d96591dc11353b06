"""Copies an input with its verdict inside the value, in the format in which it came."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import UNSET, Raw

from stream_nb.classifier.classifier import Verdict
from stream_nb.classifier.examples import Example
from stream_nb.classifier.headers import verdict_headers
from stream_nb.errors import InputError
from stream_nb.mail import passthrough
from stream_nb.records.json_record import JSON_START
from stream_nb.records.outputs import PredictionRecord
from stream_nb.records.registry import json_text
from stream_nb.records.registry.codec import SCHEMAS, VERDICT_FIELD
from stream_nb.records.registry.connect import MAX_SCHEMA_BYTES
from stream_nb.records.registry.framing import is_framed
from stream_nb.records.registry.registry import Registry
from stream_nb.records.wire import Incoming, Outgoing, sendable_headers


def enriched(
    topic: str, record: Incoming, prediction: PredictionRecord, registry: Registry | None
) -> Outgoing:
    """For a record that the stage has read. Raises InputError or RegistryAway."""
    value = record.value or b""
    if is_framed(value):
        if registry is None:
            raise InputError("the record names a schema, which needs --schema-registry", "bad-record")
        value = registry.with_verdict(value, _verdict_field(prediction), record.topic, topic)
    elif start := JSON_START.match(value):
        value = start[0] + _json_with_verdict(value[start.end() :], _verdict_field(prediction))
    else:
        value = passthrough.with_verdict(value, _mail_headers(prediction))
    return Outgoing(topic, value, record.key, sendable_headers(record))


def _verdict_field(prediction: PredictionRecord) -> dict[str, Any]:
    """The files registry/schemas/verdict.* describe it to each format."""
    label = prediction.label
    field = {
        "id": prediction.id or prediction.digest,
        "label": label,
        "probability": None if label is None else prediction.probabilities.get(label),
        "probabilities": prediction.probabilities,
        "unsure": prediction.unsure,
        "actionable": prediction.may_act,
        "decided_by": prediction.decided_by or "model",
        "model_version": prediction.model_version,
    }
    if prediction.evidence is not UNSET:
        field["evidence"] = msgspec.to_builtins(prediction.evidence)
    return field


def _json_with_verdict(text: bytes, verdict: dict[str, Any]) -> bytes:
    outline = json_text.outline(text)
    if not (outline.schema and outline.payload):
        return json_text.with_verdict(text, verdict)
    if len(outline.schema) > MAX_SCHEMA_BYTES:
        raise InputError(f"the record's schema is larger than {MAX_SCHEMA_BYTES:,} bytes", "limit")
    envelope = json_text.fields(text)
    envelope["schema"] = _connect_schema_with_verdict(bytes(outline.schema))
    envelope["payload"] = Raw(json_text.with_verdict(bytes(outline.payload), verdict))
    return msgspec.json.encode(envelope)


@lru_cache(maxsize=64)
def _connect_schema_with_verdict(text: bytes) -> Raw:
    """Kafka Connect drops a field that its schema does not list. A schema that is no struct stays as it is."""
    try:
        schema = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Raw(text)
    if not (isinstance(schema, dict) and isinstance(schema.get("fields"), list)):
        return Raw(text)
    kept = [one for one in schema["fields"] if not isinstance(one, dict) or one.get("field") != VERDICT_FIELD]
    added = msgspec.json.decode((SCHEMAS / "verdict.connect.json").read_bytes())
    return Raw(msgspec.json.encode(schema | {"fields": [*kept, added]}))


def _mail_headers(prediction: PredictionRecord) -> passthrough.HeaderList:
    evidence = prediction.evidence
    verdict = Verdict(
        Example(prediction.id, prediction.digest, None, {}),
        prediction.label,
        prediction.probabilities,
        prediction.unsure,
        prediction.model_version,
        None if evidence is UNSET else [(item.feature, item.weight) for item in evidence],
        prediction.may_act,
    )
    return verdict_headers(verdict)
