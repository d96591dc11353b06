"""How typed values are spelled in JSON, alike for every format."""

import base64
import struct
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from stream_nb.errors import InputError

Convert = Callable[[Any], Any]

MILLIS, MICROS, NANOS = 10**3, 10**6, 10**9
MAX_DECIMAL_DIGITS = 1_000  # the most that a column of PostgreSQL can declare
_MAX_DECIMAL_BYTES = 416  # which those digits take

_EPOCH = datetime(1970, 1, 1)
_SECONDS_A_DAY = 86_400
_FLOAT = struct.Struct("f")

encode_json = msgspec.json.Encoder(decimal_format="number").encode
"""It writes NaN and the infinities as null."""


def day(days: int) -> str | None:
    """None outside the years 1 to 9999, which is where databases put "infinity".

    >>> day(19_783), day(2**31 - 1)
    ('2024-03-01', None)
    """
    try:
        return date.fromordinal(_EPOCH.toordinal() + days).isoformat()
    except (OverflowError, ValueError):
        return None


def timestamp(ticks: int, per_second: int, zone: str = "Z") -> str | None:
    """To the microsecond. `zone` is empty for a reading of some local clock.

    >>> timestamp(1_709_287_200_250, MILLIS), timestamp(-1, NANOS, zone=""), timestamp(2**63 - 1, MICROS)
    ('2024-03-01T10:00:00.250000Z', '1969-12-31T23:59:59.999999', None)
    """
    try:
        return (_EPOCH + timedelta(0, 0, ticks * MICROS // per_second)).isoformat() + zone
    except OverflowError:
        return None


def time_of_day(ticks: int, per_second: int) -> str | None:
    """None for what no clock shows. A TIME column of MySQL may hold 800 hours.

    >>> time_of_day(36_000_000, MILLIS), time_of_day(-1, MILLIS)
    ('10:00:00', None)
    """
    if not 0 <= ticks < _SECONDS_A_DAY * per_second:
        return None
    return (_EPOCH + timedelta(0, 0, ticks * MICROS // per_second)).time().isoformat()


def decimal(unscaled: bytes, scale: int) -> Decimal:
    """Exact, whatever the precision.

    >>> decimal(bytes([0xFB, 0x1E]), 2)
    Decimal('-12.50')
    """
    if len(unscaled) > _MAX_DECIMAL_BYTES or abs(scale) > MAX_DECIMAL_DIGITS:
        raise InputError(f"the record has a decimal of more than {MAX_DECIMAL_DIGITS:,} digits", "limit")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def binary(data: bytes) -> str:
    r"""The text that the bytes spell, or else Base64.

    >>> binary(b"__debezium_unavailable_value"), binary(b"\x89PNG"), binary(b"\0\1")
    ('__debezium_unavailable_value', 'iVBORw==', 'AAE=')
    """
    try:
        if 0 not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    return base64.b64encode(data).decode()


def single_precision(number: float) -> float:
    """The shortest spelling of a 32-bit float, which is what its producer would write in JSON.

    >>> single_precision(0.10000000149011612)
    0.1
    """
    for digits in (6, 7, 8, 9):
        short = float(f"{number:.{digits}g}")
        if _FLOAT.pack(short) == _FLOAT.pack(number):
            return short
    return number


CONNECT_TIMES: dict[str, Convert] = {
    "org.apache.kafka.connect.data.Date": day,
    "org.apache.kafka.connect.data.Time": partial(time_of_day, per_second=MILLIS),
    "org.apache.kafka.connect.data.Timestamp": partial(timestamp, per_second=MILLIS),
    "io.debezium.time.Date": day,
    "io.debezium.time.Time": partial(time_of_day, per_second=MILLIS),
    "io.debezium.time.MicroTime": partial(time_of_day, per_second=MICROS),
    "io.debezium.time.NanoTime": partial(time_of_day, per_second=NANOS),
    "io.debezium.time.Timestamp": partial(timestamp, per_second=MILLIS, zone=""),
    "io.debezium.time.MicroTimestamp": partial(timestamp, per_second=MICROS, zone=""),
    "io.debezium.time.NanoTimestamp": partial(timestamp, per_second=NANOS, zone=""),
}
"""The integers that Kafka Connect and Debezium mark by a name. Their types with a zone are ISO 8601 already."""

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_SCALE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
