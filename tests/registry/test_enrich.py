"""An input with its verdict inside, as the next consumer reads it."""

import base64
import json

import pytest
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from stream_nb.errors import InputError
from stream_nb.records.enrich import enriched
from stream_nb.records.outputs import Evidence, PredictionRecord
from stream_nb.records.registry.codec import SCHEMAS
from stream_nb.records.registry.registry import Registry, RegistryAway
from stream_nb.records.wire import Incoming
from tests.support.registry import (
    BY_TOPIC,
    avro_reader,
    avro_writer,
    call,
    client,
    compile_proto,
    context,
    protobuf_value,
    record,
    register,
)

COMMON = {"id": "7", "unsure": False, "actionable": True, "decided_by": "model", "model_version": 12}
ODDS = {"billing": 0.75, "sales": 0.25}
PREDICTION = PredictionRecord(
    **COMMON, digest="d", label="billing", probabilities=ODDS, evidence=[Evidence("refund", 1.5)]
)
VERDICT = COMMON | {"label": "billing", "probability": 0.75, "probabilities": ODDS}
VERDICT["evidence"] = [{"feature": "refund", "weight": 1.5}]
UNTRAINED = PredictionRecord(id="8", digest="d", label=None, probabilities={}, unsure=True)
DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}


def enrich(value, registry=None, source="in", prediction=PREDICTION):
    return enriched(f"{source}.enriched", Incoming(source, 0, 0, 0, None, value), prediction, registry).value


def test_key_and_headers_stay():
    given = Incoming("in", 1, 2, 3, b"key", b"{}", [("trace", b"1"), ("null", None)])
    copy = enriched("out", given, PREDICTION, None)
    assert (copy.topic, copy.key, copy.headers) == ("out", b"key", [("trace", b"1"), ("null", b"")])
    assert json.loads(copy.value) == {"stream_nb": VERDICT}


def test_json_keeps_its_bytes():
    before = b'\xef\xbb\xbf {\n "price": 1.50, "big": 1e999, "text": "caf\\u00e9 {", "a": {"stream_nb": 1}\n'
    value = enrich(before + b"}\n")
    assert value.startswith(before) and value.endswith(b"}\n")
    assert json.loads(value)["stream_nb"] == VERDICT


@pytest.mark.parametrize("earlier", [b'"stream_nb": null', b'"stream_nb": {"x": 1}, "stream\\u005fnb": 2'])
def test_an_earlier_verdict_in_json_is_replaced(earlier):
    value = enrich(b'{%b, "price": 1.50}' % earlier)
    assert value.startswith(b'{"price":1.50,"stream_nb":{"id"') and value.count(b"stream") == 1


def test_connects_envelope_gains_the_field_in_schema_and_payload():
    schema = {"type": "struct", "name": "Row", "fields": [{"field": "text", "type": "string"}]}
    value = json.dumps({"schema": schema, "payload": {"text": "hi"}}).encode()
    envelope = json.loads(enrich(enrich(value, prediction=UNTRAINED)))
    assert envelope["payload"] == {"text": "hi", "stream_nb": VERDICT}
    text, verdict = envelope["schema"].pop("fields")
    assert (envelope["schema"], text) == ({"type": "struct", "name": "Row"}, schema["fields"][0])
    assert (verdict["field"], {field["field"] for field in verdict["fields"]}) == ("stream_nb", set(VERDICT))
    bare = json.loads(enrich(b'{"schema": null, "payload": {}}'))
    assert bare == {"schema": None, "payload": {"stream_nb": VERDICT}}


def test_a_mail_gains_headers():
    assert enrich(b"X-Stream-NB-Label: sales\r\nSubject: Hi\r\n\r\nText") == (
        b"X-Stream-NB-Label: billing\r\nX-Stream-NB-Probability: 0.750000\r\nX-Stream-NB-Unsure: no\r\n"
        b"X-Stream-NB-Actionable: yes\r\nX-Stream-NB-Evidence: refund +1.50\r\nSubject: Hi\r\n\r\nText"
    )


def test_a_framed_value_needs_the_registry():
    with pytest.raises(InputError, match="--schema-registry"):
        enrich(b"\0\0\0\0\1")


def test_avro_of_old_and_new_schemas_keeps_its_bytes_and_types(registry, registry_url, name):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2, "connect.version": 1}
    register(registry_url, f"{name}-who", record("crm.Who", plan="string"))
    old = register(registry_url, f"{name}-value", record("desk.Ticket", price=price))
    newer = record("desk.Ticket", price=price, by="crm.Who", to="crm.Who")
    new = register(registry_url, f"{name}-value", newer, references=[("crm.Who", f"{name}-who")])
    read = avro_reader(registry_url, name)
    for value in (old + b"\2\5", new + b"\2\6\2a\2b", old + b"\2\7"):
        copy = enrich(value, registry, name)
        assert copy[5:].startswith(value[5:])
        assert read(copy) == read(value) | {"stream_nb": VERDICT}
    assert call(registry_url, "GET", f"/subjects/{name}.enriched-value/versions") == [1, 2]
    published = json.loads(call(registry_url, "GET", f"/subjects/{name}.enriched-value/versions/1")["schema"])
    assert (published["namespace"], published["name"], published["fields"][0]["type"]) == (
        "desk",
        "Ticket",
        price,
    )


POST = record("Post", text="string", reply=["null", "Post"])
NESTED = record("Outer", inner=json.loads((SCHEMAS / "verdict.avsc").read_text()))
EVENTS = [record("Opened", by="string"), "string", record("Closed", opened="Opened")]
AVRO_SHAPES = {
    "recursive": (POST, {"text": "a", "reply": {"text": "b", "reply": None}}),
    "first of a union": (EVENTS, {"by": "ada"}),
    "last of a union": (EVENTS, {"opened": {"by": "ada"}}),
    "a field of that name": (
        record("T", a="string", stream_nb="string", b="int"),
        {"a": "x", "stream_nb": "y", "b": 1},
    ),
    "a verdict inside": (NESTED, {"inner": VERDICT}),
}


@pytest.mark.parametrize(("schema", "given"), AVRO_SHAPES.values(), ids=AVRO_SHAPES)
def test_avro_of_any_shape_passes_two_stages(registry, registry_url, name, schema, given):
    first = enrich(avro_writer(registry_url, name, schema)(given), registry, name, UNTRAINED)
    read = avro_reader(registry_url, name)
    assert read(first)["stream_nb"]["label"] is None
    assert read(enrich(first, registry, f"{name}.enriched")) == given | {"stream_nb": VERDICT}


def test_an_old_schema_may_come_after_a_new_one_where_compatibility_is_checked(registry, registry_url, name):
    register(registry_url, f"{name}.enriched-value", record("T", a="int", b="int", c="int"))
    call(registry_url, "PUT", f"/config/{name}.enriched-value", {"compatibility": "BACKWARD"})
    old = avro_writer(registry_url, name, record("T", a="int", b="int"))({"a": 1, "b": 2})
    new = avro_writer(registry_url, name, record("T", a="int"))({"a": 1})
    for value, worker in [(new, registry), (old, Registry(registry_url))]:
        assert avro_reader(registry_url, name)(enrich(value, worker, name))["stream_nb"] == VERDICT

    breaking = avro_writer(registry_url, name, record("T", a="string"))({"a": "x"})
    with pytest.raises(RegistryAway, match=f"refuses.*{name}.enriched-value.*compatibility"):
        enrich(breaking, registry, name)
    call(registry_url, "PUT", f"/config/{name}.enriched-value", {"compatibility": "NONE"})
    assert avro_reader(registry_url, name)(enrich(breaking, registry, name))["a"] == "x"


def read_protobuf(url, value, message, *imported):
    """What confluent-kafka reads, with a class that is built from the registered schema."""
    text = call(url, "GET", f"/schemas/ids/{int.from_bytes(value[:5])}")["schema"]
    pool = descriptor_pool.DescriptorPool()
    for file in imported:
        pool.AddSerializedFile(file.serialized_pb)
    pool.Add(descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text)))
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(message))
    read = ProtobufDeserializer(kind, BY_TOPIC, client(url))(value, context("any"))
    return json_format.MessageToDict(read, preserving_proto_field_name=True)


PROTO_VERDICT = {name: part for name, part in VERDICT.items() if part} | {"model_version": "12"}


def test_protobuf_of_old_and_new_schemas_is_read_with_either_class(registry, registry_url, name, tmp_path):
    who = 'syntax = "proto3"; message Who { string plan = 1; }'
    file = 'syntax = "proto3"; package desk; import "who.proto"; message A {} message T { Who by = 1; %s }'
    old = compile_proto(tmp_path, who=who, t=file % "")["desk.T"](by={"plan": "gold"})
    new = compile_proto(tmp_path, who=who, t=file % "string text = 2;")["desk.T"](text="hi")
    for message, fields in [(old, {"by": {"plan": "gold"}}), (new, {"text": "hi"})] * 2:
        copy = enrich(protobuf_value(registry_url, name, message), registry, name)
        read = read_protobuf(registry_url, copy, "desk.T", *message.DESCRIPTOR.file.dependencies)
        assert read == fields | {"stream_nb": PROTO_VERDICT}
        unaware = ProtobufDeserializer(type(message), BY_TOPIC)(copy, context(name))
        # A program that knows no verdict passes it on all the same. It must not mix with the next one.
        again = enrich(protobuf_value(registry_url, name, unaware), registry, name, UNTRAINED)
        assert json.loads(registry.to_json(again))["stream_nb"]["probabilities"] == {}
        unaware.DiscardUnknownFields()
        assert unaware == message
    assert call(registry_url, "GET", f"/subjects/{name}.enriched-value/versions") == [1, 2]


@pytest.mark.parametrize(
    "file",
    [
        'syntax = "proto2"; message T { required string a = 18999; reserved 18000 to 18998; }',
        'syntax = "proto3"; message T { optional string stream_nb = 1; optional string a = 2; }',
    ],
)
def test_protobuf_of_any_shape_passes_two_stages(registry, registry_url, name, tmp_path, file):
    kind = compile_proto(tmp_path, t=file)["T"]
    value = protobuf_value(registry_url, name, kind(**dict.fromkeys(kind.DESCRIPTOR.fields_by_name, "x")))
    copy = enrich(enrich(value, registry, name, UNTRAINED), registry, f"{name}.enriched")
    read = read_protobuf(registry_url, copy, "T")
    assert read["stream_nb"].pop("unsure", False) is False  # Only proto2 writes a default.
    assert read == {"a": "x", "stream_nb": PROTO_VERDICT}


TEXT = {"definitions": {"text": {"type": "string"}}}
CLOSED = {
    "type": "object",
    "properties": {"text": {"$ref": "#/definitions/text"}},
    "additionalProperties": False,
}
JSON_SHAPES = {
    "closed": CLOSED | TEXT,
    "by a pointer": {"$ref": "#/definitions/ticket", "definitions": TEXT["definitions"] | {"ticket": CLOSED}},
    "one of several": {"oneOf": [{"$ref": "ticket.json"}, {"required": ["other"]}]},
}


@pytest.mark.parametrize("schema", JSON_SHAPES.values(), ids=JSON_SHAPES)
def test_json_schema_still_validates(registry, registry_url, name, schema):
    register(registry_url, f"{name}-ticket", DRAFT | CLOSED | TEXT, "JSON")
    start = register(registry_url, name, DRAFT | schema, "JSON", [("ticket.json", f"{name}-ticket")])
    validating = JSONDeserializer(None, schema_registry_client=client(registry_url), conf=BY_TOPIC)
    first = enrich(start + b'{"text": "hi"}', registry, name, UNTRAINED)
    assert validating(first, context(name))["stream_nb"]["label"] is None
    second = enrich(first, registry, f"{name}.enriched")
    assert validating(second, context(name)) == {"text": "hi", "stream_nb": VERDICT}
    for wrong in (second.replace(b'"hi"', b"1"), second.replace(b'"text"', b'"unlisted"')):
        with pytest.raises(Exception, match=r"not of type|not allowed|not valid under"):
            validating(wrong, context(name))
    assert set(json.loads((SCHEMAS / "verdict.schema.json").read_text())["properties"]) == set(VERDICT)


def test_a_json_schema_that_refers_to_itself_is_enriched_in_finite_time(holding):
    registry = holding({"anyOf": [{"$ref": "#"}, {"$ref": "#"}, {"type": "object"}]}, "JSON")
    assert json.loads(enrich(b"\0\0\0\0\1{}", registry)[5:]) == {"stream_nb": VERDICT}
