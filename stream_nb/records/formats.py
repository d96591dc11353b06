"""Finds the JSON object in a value, whichever format it came in."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import msgspec

from stream_nb.records.json_record import JSON_START, JsonRecord
from stream_nb.records.layout import Layout
from stream_nb.records.registry.connect import converted
from stream_nb.records.registry.registry import Registry, is_framed

if TYPE_CHECKING:
    from stream_nb.model.model import Model


@dataclass(frozen=True)
class Formats:
    """What a stage reads, besides JSON objects and mail."""

    registry: Registry | None = None
    plain_text: bool = True
    """Text without any headers, as a mail's body."""
    any_bytes: bool = False
    """Whatever else comes, for a program's own feature function."""
    connect_types: bool = True
    """The times and decimals in Kafka Connect's envelope. A model of edition 1 has learned them as they stand."""

    @classmethod
    def for_model(cls, model: "Model", registry: Registry | None, any_bytes: bool) -> Self:
        has_only_fields = bool(model.evidence.likelihoods) and model.evidence.mail is None
        plain_text = model.settings.reads_mail or not has_only_fields
        return cls(registry, plain_text, any_bytes, connect_types=model.settings.edition > 1)

    def fields_in(self, value: bytes, layout: Layout) -> JsonRecord | None:
        """The value as a JSON object, out of a registry's framing or Kafka Connect's envelope."""
        if self.registry is not None and is_framed(value):
            value = self.registry.to_json(value)
        start = JSON_START.match(value)
        if start is None:
            return None
        fields = JsonRecord(value[start.end() :], layout)
        if envelope := fields.envelope():
            return JsonRecord(_converted(*envelope) if self.connect_types else envelope[1], layout)
        return fields


def _converted(schema: msgspec.Raw, payload: msgspec.Raw) -> bytes | msgspec.Raw:
    """Any JSON may have these two fields. Only a schema that names Connect's types must be one of Connect's."""
    names_types = any(name in bytes(schema) for name in (b"org.apache.kafka.connect.data.", b"io.debezium."))
    return converted(schema, payload) if names_types else payload
