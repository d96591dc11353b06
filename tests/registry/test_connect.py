"""Kafka Connect's named types: in its JSON envelope, under a JSON Schema, and as Debezium wrote them."""

import base64
import json
from decimal import Decimal
from pathlib import Path

import pytest
from confluent_kafka.schema_registry.json_schema import JSONSerializer

from stream_nb.errors import InputError
from stream_nb.records.registry.connect import converted
from stream_nb.records.registry.registry import Registry
from tests.support.registry import BY_TOPIC, client, context, register

DEBEZIUM = Path(__file__).parents[1] / "fixtures/debezium"
DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}
DATE = {"type": "int32", "name": "org.apache.kafka.connect.data.Date"}
DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}


def convert(schema, text):
    struct = {"type": "struct", "fields": [{"field": "x", **schema}]}
    return converted(json.dumps(struct).encode(), b'{"x":%b}' % text.encode()).decode()[5:-1]


@pytest.mark.parametrize(
    ("schema", "given", "expected"),
    [
        (DATE, "19783", '"2024-03-01"'),
        (DATE, "null", "null"),
        (DATE, '"2024-03-01"', '"2024-03-01"'),
        ({"name": "org.apache.kafka.connect.data.Time"}, "60000", '"00:01:00"'),
        ({"name": "org.apache.kafka.connect.data.Timestamp"}, "-1000", '"1969-12-31T23:59:59Z"'),
        ({"name": "io.debezium.time.NanoTimestamp"}, "1000", '"1970-01-01T00:00:00.000001"'),
        ({"name": "io.debezium.time.MicroTimestamp"}, "9223372036825200000", "null"),
        (DECIMAL, '"+x4="', "-12.50"),
        (DECIMAL, "12.50", "12.50"),
        ({"name": "io.debezium.data.VariableScaleDecimal"}, '{"scale":2,"value":"GQ=="}', "0.25"),
        ({"type": "bytes"}, '"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="', '"__debezium_unavailable_value"'),
        ({"type": "array", "items": DATE}, "[0, null]", '["1970-01-01",null]'),
        ({"type": "map", "keys": {"type": "string"}, "values": DECIMAL}, '{"a":"GQ=="}', '{"a":0.25}'),
        ({"type": "map", "keys": DATE, "values": {"type": "double"}}, "[[0,1.50]]", '[["1970-01-01",1.50]]'),
        ({"type": "double"}, "1.50", "1.50"),
    ],
)
def test_a_named_type_is_converted_and_all_else_keeps_its_spelling(schema, given, expected):
    assert convert(schema, given) == expected


@pytest.mark.parametrize(
    ("schema", "given", "said"),
    [
        (DECIMAL, '"not base64"', "does not fit its schema"),
        (DATE, "1.5", "does not fit its schema"),
        (DECIMAL, f'"{"A" * 1000}"', "more than 1,000 digits"),
        ({"type": "array", "items": DATE}, f"[{'0,' * 1_100_000}0]", "more than 250,000 values"),
        ({"type": "struct"}, "{}", "not one of Kafka Connect"),
    ],
    ids=range(5),
)
def test_what_cannot_be_converted_is_refused(schema, given, said):
    with pytest.raises(InputError, match=said):
        convert(schema, given)


def test_an_envelope_without_a_schema_gives_its_payload():
    assert converted(b"null", b'{"a": 1.50}') == b'{"a": 1.50}'


def events(file):
    lines = map(json.loads, (DEBEZIUM / file).read_text().splitlines())
    return [line["value"] for line in lines if line["value"] is not None]


def rows(text):
    event = json.loads(text, parse_float=Decimal)
    return event["op"], event["before"], event["after"]


def test_debezium_gives_the_same_rows_in_avro_as_in_json(serve):
    answers = json.loads((DEBEZIUM / "avro-schemas.json").read_text())
    registry = Registry(serve(lambda request: (200, answers[request.path.partition("?")[0]])))
    from_avro = [registry.to_json(base64.b64decode(value)) for value in events("avro.jsonl")]
    from_json = [
        converted(json.dumps(value["schema"]).encode(), json.dumps(value["payload"]).encode())
        for value in events("with-schemas.jsonl")
    ]
    avro_rows = list(map(rows, from_avro))
    assert avro_rows == list(map(rows, from_json))
    assert {Decimal("49.90"), Decimal("0.25"), "2026-03-09"} <= set(avro_rows[0][2].values())


def test_json_schema_as_confluent_kafka_writes_it_is_read_unchanged(registry, registry_url, name):
    schema = {**DRAFT, "title": "Ticket", "type": "object", "properties": {"text": {"type": "string"}}}
    serializer = JSONSerializer(json.dumps(schema), client(registry_url), conf=BY_TOPIC)
    value = serializer({"text": "café", "amount": 1.5}, context(name))
    assert registry.to_json(value) == value[5:]
    for body, said in [(b"[1]", "no object"), (b'{"text": "caf', "not valid JSON")]:
        with pytest.raises(InputError, match=said):
            registry.to_json(value[:5] + body)


def test_json_schema_from_kafka_connect_names_types_by_title(registry, registry_url, name):
    day = {"type": "integer", "title": "io.debezium.time.Date", "connect.type": "int32"}
    price = {"title": DECIMAL["name"], "connect.type": "bytes", "connect.parameters": {"scale": "2"}}
    row = {
        "properties": {"due": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/day"}]}, "price": price}
    }
    register(registry_url, f"{name}-row", {**DRAFT, **row, "definitions": {"day": day}}, "JSON")
    envelope = {**DRAFT, "properties": {"after": {"$ref": "row.json"}, "next": {"$ref": "#"}}}
    start = register(registry_url, name, envelope, "JSON", [("row.json", f"{name}-row")])
    read = registry.to_json(start + b'{"after": {"due": 0, "price": "GQ=="}, "next": {"after": {"due": 1}}}')
    assert read == b'{"after":{"due":"1970-01-01","price":0.25},"next":{"after":{"due":"1970-01-02"}}}'
