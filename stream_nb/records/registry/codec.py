"""What each format supplies. A `body` is a value without its first five bytes, which name the schema."""

from pathlib import Path
from typing import Any, Protocol

from stream_nb.records.registry.api import Schema

VERDICT_FIELD = "stream_nb"
SCHEMAS = Path(__file__).parent / "schemas"


class Enricher(Protocol):
    schema: Schema
    """The writer's schema with the verdict's field."""

    def with_verdict(self, body: bytes, verdict: dict[str, Any]) -> bytes: ...


class Codec(Protocol):
    """The records of one schema."""

    def to_json(self, body: bytes) -> bytes: ...

    def enricher(self, body: bytes) -> Enricher:
        """For this record and those like it."""
