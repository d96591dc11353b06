"""Records and schemas that would hang a plain decoder, fill its memory or overflow its stack."""

import json
import random
from io import BytesIO

import fastavro
import pytest

from stream_nb.errors import InputError
from tests.support.registry import record

START = b"\0\0\0\0\1"
PROTO = 'syntax = "proto3"; '


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def array(items):
    return {"type": "array", "items": items}


def doubling(levels):
    """A record that takes no bytes, and holds 2 ** levels values."""
    schema = record("Level0")
    for level in range(1, levels + 1):
        schema = record(f"Level{level}", left=schema, right=f"Level{level - 1}")
    return schema


THREAD = record("Post", reply=["null", "Post"])
LONG_SYMBOL = {"type": "enum", "name": "Long", "symbols": ["x" * 100_000]}
AVRO_BOMBS = {
    "endless nulls": (record("A", x=array("null")), varint(2**62), "unfolds"),
    "endless records": (record("A", x=array(record("B"))), varint(2**62), "unfolds"),
    "doubling": (doubling(30), b"", "unfolds"),
    "long symbols": (record("A", x=array(LONG_SYMBOL)), varint(20_000) + bytes(10_001), "unfolds"),
    "deep": (THREAD, b"\2" * 1_000_000 + b"\0", "nested more than 32"),
    "itself": (record("A", x="A"), b"", "nested more than 32"),
    "long string": (record("A", x="string"), varint(2**62), "cut short"),
    "negative string": (record("A", x="string"), b"\3abc", "cut short"),
    "long fixed": (record("A", x={"type": "fixed", "name": "F", "size": 2**70}), b"", "cut short"),
    "decimal": (
        record("A", x={"type": "bytes", "logicalType": "decimal"}),
        varint(2000) + bytes(1000),
        "digits",
    ),
    "no record": ('"string"', b"\2a", "no record"),
    "unknown type": (record("A", x="B"), b"", "schema, 1, cannot be used: the type 'B' is not defined"),
    "no fields": ({"type": "record", "name": "A"}, b"", "it lacks 'fields'"),
    "deep schema": ("[" * 100_000, b"", "nested too deeply"),
}


@pytest.mark.parametrize(("schema", "body", "said"), AVRO_BOMBS.values(), ids=AVRO_BOMBS)
def test_avro_past_a_limit_is_refused(holding, schema, body, said):
    with pytest.raises(InputError, match=said):
        holding(schema).to_json(START + body)


def test_avro_within_the_limits_is_read(holding):
    assert holding(THREAD).to_json(START + b"\2" * 31 + b"\0").count(b"reply") == 32
    read = holding(record("A", x=array("int"))).to_json(START + varint(200_000) + bytes(100_001))
    assert json.loads(read) == {"x": [0] * 100_000}


def test_protobuf_past_a_limit_is_refused_and_a_large_text_is_read(holding):
    numbers = " ".join(f"double f{number} = {number};" for number in range(4, 2000))
    schema = f"message M {{ repeated M more = 1; string text = 2; repeated int32 many = 3; {numbers} }}"
    registry = holding(PROTO + schema, "PROTOBUF")
    for body in (b"\x0a\0" * 10, b"\x0a\0" * 2_000_000, b"\x1a" + varint(300_000) + bytes(300_000)):
        with pytest.raises(InputError, match="unfolds"):
            registry.to_json(START + b"\0" + body)
    text = b"word " * 400_000
    assert json.loads(registry.to_json(START + b"\0\x12" + varint(len(text)) + text))["text"] == text.decode()


def test_deep_protobuf_is_refused(holding):
    registry, body = holding(PROTO + "message M { M more = 1; }", "PROTOBUF"), b""
    for depth in range(1, 2000):
        body = b"\x0a" + varint(len(body)) + body
        if depth in (98, 1999):
            with pytest.raises(InputError, match=r"nested|damaged"):
                registry.to_json(START + b"\0" + body)


@pytest.mark.parametrize(
    "schema",
    [
        PROTO + "package google.protobuf; message Timestamp { string text = 1; }",
        'syntax = "proto2"; message M { optional group G = 1 {} }',
    ],
)
def test_a_protobuf_message_that_cannot_be_read_is_refused(holding, schema):
    with pytest.raises(InputError, match="the Protobuf message cannot be used"):
        holding(schema, "PROTOBUF").to_json(START + b"\0")


def test_a_proto_file_cannot_import_a_local_file(holding, tmp_path, monkeypatch):
    (tmp_path / "local.proto").write_text(PROTO + "message Local {}")
    monkeypatch.chdir(tmp_path)
    for path in ("local.proto", tmp_path / "local.proto", f"../../../../../..{tmp_path}/local.proto"):
        with pytest.raises(InputError, match="protoc says"):
            holding(f'{PROTO} import "{path}"; message M {{ Local x = 1; }}', "PROTOBUF").to_json(
                START + b"\0"
            )


def test_a_json_schema_fetches_nothing(holding, serve, tmp_path):
    day, asked = {"title": "io.debezium.time.Date"}, []
    url = serve(lambda request: (asked.append(request), (200, day))[1])
    (tmp_path / "day.json").write_text(json.dumps(day))
    schema = {
        "properties": {"a": {"$ref": f"{url}/day.json"}, "b": {"$ref": (tmp_path / "day.json").as_uri()}}
    }
    assert holding(schema, "JSON").to_json(START + b'{"a":0,"b":0}') == b'{"a":0,"b":0}'
    assert asked == []


def avro_sample():
    moment = {"type": "long", "logicalType": "timestamp-micros"}
    price = {"type": "bytes", "logicalType": "big-decimal"}
    level = {"type": "enum", "name": "Level", "symbols": ["LOW", "HIGH"]}
    tags = {"type": "map", "values": array("float")}
    schema = record(
        "T", text="string", at=["null", moment], price=price, level=level, tags=tags, next=["null", "T"]
    )
    inner = {"text": "é", "at": 5, "price": b"\2\1\2", "level": "LOW", "tags": {"a": [1.5]}, "next": None}
    body = BytesIO()
    fastavro.schemaless_writer(body, schema, inner | {"next": inner})
    return schema, "AVRO", body.getvalue()


def protobuf_sample():
    imports = 'import "google/protobuf/timestamp.proto"; import "google/type/decimal.proto";'
    fields = "string a = 1; T b = 2; google.protobuf.Timestamp c = 3; map<string, float> d = 4;"
    fields += "google.type.Decimal e = 5;"
    body = b"\0\x0a\2hi\x12\4\x1a\2\x08\5\x22\x08\x0a\1k\x15\0\0\0\0\x2a\5\x0a\x031.5"
    return f"{PROTO} {imports} message T {{ {fields} }}", "PROTOBUF", body


def json_sample():
    price = {"title": "io.debezium.data.VariableScaleDecimal"}
    schema = {"properties": {"a": {"items": {"title": "io.debezium.time.Date"}}, "b": price}}
    return schema, "JSON", b'{"a": [1, null], "b": {"scale": 1, "value": "GQ=="}, "c": "x"}'


@pytest.mark.parametrize("sample", [avro_sample, protobuf_sample, json_sample])
def test_any_damage_gives_a_json_object_or_a_refusal(holding, sample):
    schema, kind, body = sample()
    registry, chance, outcomes = holding(schema, kind), random.Random(1), set()
    for _ in range(3000):
        damaged, place = bytearray(body), chance.randrange(len(body))
        damaged[place : place + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        try:
            outcomes.add(type(json.loads(registry.to_json(START + damaged).decode(errors="replace"))))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {dict, InputError}
