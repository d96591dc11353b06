"""Lets kafka-python read record batches that Kafka accepts from other clients.

A batch that the client cannot decode would stop its partition for good.
"""

from typing import Any

from kafka.record import default_records, memory_records


def read_any_batch() -> None:
    """Affects every consumer of this process, but only in cases that raised before."""
    memory_records.DefaultRecordBatch = _Batch


class _LenientBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBytes(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _Batch(default_records.DefaultRecordBatch):  # type: ignore[misc]
    """Reads a header name that is not UTF-8, as librdkafka can send, the way Java's client does."""

    __slots__ = ()
    _buffer: bytearray

    def _read_msg(self) -> Any:
        try:
            return super()._read_msg()
        except UnicodeDecodeError:
            self._buffer = _LenientBytes(self._buffer)
            return super()._read_msg()
