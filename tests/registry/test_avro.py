"""Avro as confluent-kafka writes it, through a real registry."""

import json
import struct
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaReference

from stream_nb.errors import InputError
from tests.support.registry import avro_writer, record


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def connect(kind, name, **more):
    return {"type": kind, "connect.name": name, **more}


def read(registry, value):
    return json.loads(registry.to_json(value), parse_float=Decimal)


MOMENT = datetime(2024, 3, 1, 10, 30, tzinfo=UTC)
SECONDS = int(MOMENT.timestamp())
VARIABLE = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
CASES = {
    "text": ("string", "café", "café"),
    "long": ("long", 2**62 + 1, 2**62 + 1),
    "float": ("float", 0.1, Decimal("0.1")),
    "nan": ("double", float("nan"), None),
    "infinite": ("float", float("inf"), None),
    "enum": ({"type": "enum", "name": "Level", "symbols": ["LOW", "HIGH"]}, "HIGH", "HIGH"),
    "enum_again": (["null", "Level"], "LOW", "LOW"),
    "binary": ("bytes", b"\x89PNG", "iVBORw=="),
    "toasted": (["null", "bytes"], b"__debezium_unavailable_value", "__debezium_unavailable_value"),
    "date": (logical("int", "date"), date(2024, 3, 1), "2024-03-01"),
    "time_ms": (logical("int", "time-millis"), time(10, 30), "10:30:00"),
    "time_us": (logical("long", "time-micros"), time(10, 30, 0, 5), "10:30:00.000005"),
    "at_ms": (["null", logical("long", "timestamp-millis")], MOMENT, "2024-03-01T10:30:00Z"),
    "at_us": (logical("long", "timestamp-micros"), MOMENT, "2024-03-01T10:30:00Z"),
    "at_ns": (logical("long", "timestamp-nanos"), SECONDS * 10**9, "2024-03-01T10:30:00Z"),
    "local": (logical("long", "local-timestamp-millis"), SECONDS * 1000, "2024-03-01T10:30:00"),
    "never": (logical("long", "timestamp-micros"), 2**63 - 1, None),
    "price": (logical("bytes", "decimal", precision=30, scale=2), Decimal("-12.50"), Decimal("-12.50")),
    "exact": (logical("bytes", "decimal", precision=40), Decimal(10**35 + 1), 10**35 + 1),
    "fixed_price": (
        logical("fixed", "decimal", size=4, precision=8, scale=3) | {"name": "Price"},
        Decimal("1.005"),
        Decimal("1.005"),
    ),
    "big": (logical("bytes", "big-decimal"), b"\x04\x04\xe2\x04", Decimal("12.50")),
    "uuid": (logical("string", "uuid"), uuid.UUID(int=7), str(uuid.UUID(int=7))),
    "duration": (
        logical("fixed", "duration", size=12) | {"name": "Span"},
        struct.pack("<III", 1, 2, 3004),
        "P1M2DT3.004S",
    ),
    "unknown_logical": (logical("int", "shoe-size"), 43, 43),
    "dbz_date": (connect("int", "io.debezium.time.Date"), 19783, "2024-03-01"),
    "dbz_time": (connect("long", "io.debezium.time.MicroTime"), 3_600_000_000, "01:00:00"),
    "dbz_at": (connect("long", "io.debezium.time.MicroTimestamp"), SECONDS * 10**6, "2024-03-01T10:30:00"),
    "dbz_zoned": (
        connect("string", "io.debezium.time.ZonedTimestamp"),
        "2024-03-01T10:30Z",
        "2024-03-01T10:30Z",
    ),
    "dbz_numeric": (["null", VARIABLE], {"scale": 3, "value": b"\x30\x39"}, Decimal("12.345")),
    "connect_decimal": (
        connect("bytes", "org.apache.kafka.connect.data.Decimal", **{"connect.parameters": {"scale": "1"}}),
        b"\x19",
        Decimal("2.5"),
    ),
    "days": ({"type": "array", "items": ["null", logical("int", "date")]}, [0, None], ["1970-01-01", None]),
    "map": ({"type": "map", "values": record("Point", x="int")}, {"a": {"x": 1}}, {"a": {"x": 1}}),
    "number_or_day": (["long", logical("int", "date")], 5, 5),
}


def test_every_type_becomes_the_json_that_a_person_would_write(registry, registry_url, name):
    write = avro_writer(registry_url, name, record("All", **{key: case[0] for key, case in CASES.items()}))
    value = write({key: case[1] for key, case in CASES.items()})
    assert read(registry, value) == {key: case[2] for key, case in CASES.items()}


def test_each_record_is_read_by_the_schema_that_wrote_it(registry, registry_url, name):
    old = avro_writer(registry_url, name, record("Ticket", id="int", text="string"))
    new = avro_writer(registry_url, name, record("Ticket", plan="string", id="long", text="string"))
    tickets = [{"id": 1, "text": "a"}, {"plan": "gold", "id": 2, "text": "b"}, {"id": 3, "text": "c"}]
    values = [write(ticket) for write, ticket in zip([old, new, old], tickets, strict=True)]
    assert [read(registry, value) for value in values] == tickets


def test_references_are_followed_through_other_references(registry, registry_url, name):
    avro_writer(registry_url, f"{name}-town", record("geo.Town", name="string"))({"name": ""})
    town = SchemaReference("geo.Town", f"{name}-town-value", 1)
    avro_writer(registry_url, f"{name}-who", record("crm.Who", town="geo.Town"), [town])(
        {"town": {"name": ""}}
    )
    who = SchemaReference("crm.Who", f"{name}-who-value", 1)
    write = avro_writer(registry_url, name, record("crm.Ticket", by="Who", to=["null", "crm.Who"]), [who])
    ticket = {"by": {"town": {"name": "Graz"}}, "to": None}
    assert read(registry, write(ticket)) == ticket


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda value: value[:-2], "cut short"),
        (lambda value: value + b"\0", "longer than its schema"),
        (lambda value: value[:-1] + b"\xff", "not UTF-8"),
        (lambda value: value[:3], "does not start with"),
        (
            lambda value: b"\0\xff\xff\xff\xff" + value[5:],
            "schema 4294967295, which the registry does not know",
        ),
    ],
)
def test_a_damaged_record_is_refused(registry, registry_url, damage, said):
    value = avro_writer(registry_url, "notes", record("Note", text="string"))({"text": "hello"})
    with pytest.raises(InputError, match=said):
        registry.to_json(damage(value))
