"""Protobuf as confluent-kafka writes it, and with the .proto text that Java's producers register."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from google.protobuf.message_factory import GetMessageClass

from stream_nb.errors import InputError
from tests.support.registry import compile_proto, protobuf_value, register

CUSTOMER = 'syntax = "proto3"; package crm; message Customer { string plan_name = 1; }'
TICKET = """
syntax = "proto3";
package desk;
import "customer.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "google/type/datetime.proto";
import "google/type/money.proto";
import "google/type/timeofday.proto";

message Ticket {
  enum Level { LOW = 0; HIGH = 1; }
  int64 ticket_id = 1 [(confluent.field_meta) = { params: [{key: "connect.type", value: "int64"}] }];
  string text = 2;
  Level level = 3;
  optional int32 stars = 4;
  oneof contact { string phone = 5; string mail = 6; }
  repeated string tags = 7;
  map<int32, Level> by_day = 8;
  float share = 9;
  double score = 10;
  bytes blob = 11;
  crm.Customer customer = 12;
  google.protobuf.Timestamp opened = 13;
  google.protobuf.Duration waited = 14;
  google.protobuf.Int64Value seats = 15;
  google.protobuf.Struct extra = 16;
  google.type.Date due = 17;
  google.type.TimeOfDay call_at = 18;
  google.type.DateTime visit = 19;
  google.type.Money refund = 20;
  confluent.type.Decimal price = 21;
}
message Events {
  message Opened { string by = 1; }
  message Closed { string reason = 1; }
}
"""
EMPTY = {
    **dict.fromkeys(["stars", "phone", "mail", "customer", "opened", "waited", "seats", "extra"]),
    **dict.fromkeys(["due", "call_at", "visit", "refund", "price"]),
    "ticket_id": 0,
    "text": "",
    "level": "LOW",
    "tags": [],
    "by_day": {},
    "share": 0,
    "score": 0,
    "blob": "",
}
FULL = {
    "ticket_id": 2**62 + 1,
    "text": "café",
    "level": "HIGH",
    "stars": 0,
    "phone": None,
    "mail": "",
    "tags": ["a", "b"],
    "by_day": {"1": "LOW", "2": "7"},
    "share": Decimal("0.1"),
    "score": None,
    "blob": "iVBORw==",
    "customer": {"plan_name": "gold"},
    "opened": "2024-03-01T10:30:00Z",
    "waited": Decimal("1.5"),
    "seats": 0,
    "extra": {"list": [1, False, None, {"deep": ""}]},
    "due": "2024-03-01",
    "call_at": "09:05:00",
    "visit": "2024-03-01T08:00:00-05:30",
    "refund": {"currency_code": "EUR", "amount": Decimal("3.25")},
    "price": Decimal("-12.50"),
}


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return compile_proto(tmp_path_factory.mktemp("protos"), customer=CUSTOMER, ticket=TICKET)


@pytest.fixture
def full(classes):
    return classes["desk.Ticket"](
        **{name: FULL[name] for name in ("ticket_id", "text", "level", "stars", "mail", "tags", "customer")},
        by_day={2: 7, 1: 0},
        share=0.1,
        score=float("nan"),
        blob=b"\x89PNG",
        opened=datetime(2024, 3, 1, 10, 30, tzinfo=UTC),
        waited={"seconds": 1, "nanos": 500_000_000},
        seats={"value": 0},
        extra=FULL["extra"],
        due={"year": 2024, "month": 3, "day": 1},
        call_at={"hours": 9, "minutes": 5},
        visit={"year": 2024, "month": 3, "day": 1, "hours": 8, "utc_offset": {"seconds": -19800}},
        refund={"currency_code": "EUR", "units": 3, "nanos": 250_000_000},
        price={"value": b"\xfb\x1e", "scale": 2},
    )


def read(registry, value):
    return json.loads(registry.to_json(value), parse_float=Decimal)


def test_every_type_becomes_the_json_that_a_person_would_write(registry, registry_url, name, full):
    assert read(registry, protobuf_value(registry_url, name, full)) == FULL


def test_defaults_are_there_and_what_may_be_unset_is_null(registry, registry_url, name, classes):
    assert read(registry, protobuf_value(registry_url, name, classes["desk.Ticket"]())) == EMPTY


def test_indexes_pick_a_nested_message(registry, registry_url, name, classes):
    closed = GetMessageClass(classes["desk.Events"].DESCRIPTOR.nested_types_by_name["Closed"])
    value = protobuf_value(registry_url, name, closed(reason="solved"))
    assert value[5:8] == b"\x04\x02\x02"
    assert read(registry, value) == {"reason": "solved"}


def test_a_schema_that_was_registered_as_text_is_compiled(registry, registry_url, name, full):
    register(registry_url, f"{name}-customer", CUSTOMER, "PROTOBUF")
    start = register(registry_url, name, TICKET, "PROTOBUF", [("customer.proto", f"{name}-customer")])
    assert read(registry, start + b"\0" + full.SerializeToString()) == FULL


def test_two_versions_of_one_message_are_read_side_by_side(registry, registry_url, name, tmp_path):
    old = compile_proto(tmp_path, t='syntax = "proto2"; message T { optional int32 a = 1 [default = 4]; }')
    new = compile_proto(tmp_path, t='syntax = "proto2"; message T { optional string b = 2; }')
    values = [protobuf_value(registry_url, name, one) for one in (old["T"](), new["T"](), old["T"](a=1))]
    assert [read(registry, value) for value in values] == [{"a": 4}, {"b": None}, {"a": 1}]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"", "does not start with message indexes"),
        (b"\x02\x01", "does not start with message indexes"),
        (b"\xfe\xff\xff\x0f", "does not start with message indexes"),
        (b"\x02\x08", "names a message that its schema lacks"),
        (b"\0\x0a\x09gold", "is damaged"),
        (b"\0\x0a\x01\xff", "is damaged"),
    ],
)
def test_a_damaged_record_is_refused(registry, registry_url, classes, body, said):
    value = protobuf_value(registry_url, "customers", classes["crm.Customer"]())
    with pytest.raises(InputError, match=said):
        registry.to_json(value[:5] + body)
