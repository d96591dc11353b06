"""Predictions and label results as Avro."""

import json

import msgspec
import pytest
from msgspec import inspect

from stream_nb import Subscription
from stream_nb.records.outputs import (
    AVRO_SCHEMAS,
    Evidence,
    PersonalVerdict,
    PredictionRecord,
    ResultRecord,
    Source,
    decode_object,
    decode_record,
)
from stream_nb.records.registry.codec import SCHEMAS
from stream_nb.records.registry.registry import Registry
from stream_nb.records.wire import Outgoing
from tests.support.kafka import produce
from tests.support.registry import avro_reader, avro_writer, call, forwarded, record

SOURCE = Source("tickets", 3, 2**40)
RECORDS = [
    PredictionRecord(id="7", digest="d", label=None, probabilities={}, unsure=True),
    PredictionRecord(
        id="é",
        digest="d",
        label="spam",
        probabilities={"spam": 1 - 1e-12, "ham": 1e-12},
        unsure=False,
        actionable=False,
        decided_by="model",
        users=["ada", "bo"],
        personal={"bo": PersonalVerdict(None, {"ham": 1.0}, False, True, "user")},
        model_version=2**33,
        evidence=[Evidence("free", 2.5)],
        source=SOURCE,
    ),
    ResultRecord(id=None, digest=None, label=None, outcome="rejected", reason="why", source=SOURCE),
    ResultRecord(
        id="7",
        digest="d",
        label="ham",
        outcome="learned",
        user="ada",
        shared=False,
        by="person",
        source=SOURCE,
    ),
]


def as_avro(registry, topic, output):
    return registry.to_avro(Outgoing(topic, msgspec.json.encode(output), b"key"), type(output))


@pytest.mark.parametrize("output", RECORDS)
def test_confluent_kafka_and_our_readers_find_what_the_json_says(registry, registry_url, name, output):
    written, expected = as_avro(registry, name, output), json.loads(msgspec.json.encode(output))
    assert (written.topic, written.key) == (name, b"key")
    assert (
        avro_reader(registry_url, name)(written.value) == dict.fromkeys(output.__struct_fields__) | expected
    )
    assert decode_record(written.value, type(output)) == output
    assert decode_object(written.value, type(output)) == expected
    published = call(registry_url, "GET", f"/subjects/{name}-value/versions/1")["schema"]
    assert published == (SCHEMAS / AVRO_SCHEMAS[type(output)]).read_text()


def shape_of_type(kind):
    match kind:
        case inspect.StructType():
            return {field.name: shape_of_field(field) for field in kind.fields}
        case inspect.UnionType(types=[inner, inspect.NoneType()]):
            return optional(shape_of_type(inner))
        case inspect.ListType():
            return ("array", shape_of_type(kind.item_type))
        case inspect.DictType():
            return ("map", shape_of_type(kind.value_type))
    names = {inspect.StrType: "string", inspect.IntType: "int", inspect.FloatType: "double"}
    return (names | {inspect.BoolType: "boolean"})[type(kind)]


def shape_of_field(field):
    may_be_unset = not field.required and field.default is msgspec.NODEFAULT
    return optional(shape_of_type(field.type)) if may_be_unset else shape_of_type(field.type)


def optional(shape):
    return ("null", shape)


def shape_of_schema(schema):
    match schema:
        case {"type": "record"}:
            return {field["name"]: shape_of_schema(field["type"]) for field in schema["fields"]}
        case ["null", inner]:
            return optional(shape_of_schema(inner))
        case {"type": "array", "items": inner} | {"type": "map", "values": inner}:
            return (schema["type"], shape_of_schema(inner))
    return "int" if schema == "long" else schema


@pytest.mark.parametrize(("kind", "file"), AVRO_SCHEMAS.items())
def test_a_published_schema_has_every_field_of_its_record(kind, file):
    shape = shape_of_schema(json.loads((SCHEMAS / file).read_text()))
    assert shape == shape_of_type(inspect.type_info(kind))
    assert next(iter(shape)) == "v"


def test_a_record_of_a_later_release_is_read_and_a_foreign_one_is_not(registry_url, name):
    later = json.loads((SCHEMAS / "label-result.avsc").read_text())
    later["fields"].append({"name": "later", "type": "string"})
    value = avro_writer(registry_url, name, later)(msgspec.to_builtins(RECORDS[3]) | {"later": "more"})
    assert decode_record(value, ResultRecord) == RECORDS[3]
    foreign = avro_writer(registry_url, name, record("Other", v="int", text="string"))({"v": 1, "text": "hi"})
    assert decode_record(foreign, ResultRecord) is decode_object(foreign, ResultRecord) is None
    assert decode_record(value[:12], ResultRecord) is None


def test_a_login_that_may_only_read_uses_the_schema_that_is_there(registry, registry_url, serve, name):
    id = registry.register_output(name, ResultRecord)
    asked = []

    def read_only(request):
        asked.append(request.path)
        return (403, b"") if request.path.endswith("/versions") else forwarded(registry_url, request)

    reader = Registry(serve(read_only))
    assert [as_avro(reader, name, result).value[:5] for result in RECORDS[2:]] == [id.to_bytes(5)] * 2
    assert len(asked) == 1


def test_a_subscription_reads_avro_without_a_registry(registry, bootstrap, topics):
    produce(bootstrap, topics.predictions, [as_avro(registry, topics.predictions, RECORDS[1]).value])
    with Subscription(
        "predictions", group="reader", name=topics.name, bootstrap_servers=bootstrap
    ) as predictions:
        assert next(iter(predictions)) == json.loads(msgspec.json.encode(RECORDS[1]))
