"""Values in Confluent's framing: a zero byte, the id of a schema in four bytes, and the record."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import msgspec

from stream_nb.errors import InputError
from stream_nb.mail.limits import MAX_MAIL_BYTES
from stream_nb.records.registry.api import Api, Schema
from stream_nb.records.registry.api import RegistryAway as RegistryAway
from stream_nb.records.registry.extra import needing_extra
from stream_nb.records.registry.lookup import Lookup

HEADER_BYTES = 5
MAX_SCHEMAS = 512
"""So many are kept ready. Any other is fetched again."""


class Codec(Protocol):
    """The records of one schema. A `body` is what follows the schema's id."""

    def to_json(self, body: bytes) -> bytes: ...


def is_framed(value: bytes) -> bool:
    return len(value) >= HEADER_BYTES and value[0] == 0


class Registry:
    """A schema registry with Confluent's interface. Making one sends no request.

    Every method may raise RegistryAway, after which the same call can be made again.
    """

    def __init__(
        self,
        url: str,
        *,
        ca: Path | str | None = None,
        cert: Path | str | None = None,
        key: Path | str | None = None,
        user: str | None = None,
        password: str | None = None,
    ) -> None:
        self._formats = _formats()
        self._api = Api(url, ca, cert, key, user, password)
        self._lookup = Lookup(self._api)
        self._cached_codec = lru_cache(MAX_SCHEMAS)(self._fetch_codec)

    @property
    def url(self) -> str:
        """Without the login."""
        return self._api.url

    def check(self) -> None:
        """Raises RegistryAway unless a registry answers, and accepts the login."""
        self._api.has_schemas()

    def to_json(self, value: bytes) -> bytes:
        """A framed value as a JSON object. Raises InputError if the record itself cannot be read."""
        return self._codec(value).to_json(value[HEADER_BYTES:])

    def _codec(self, value: bytes) -> Codec:
        if not is_framed(value):
            raise InputError("the record does not start with a zero byte and a schema's id", "bad-record")
        if len(value) > MAX_MAIL_BYTES:
            raise InputError(f"the record is larger than {MAX_MAIL_BYTES:,} bytes", "limit")
        id = int.from_bytes(value[1:HEADER_BYTES])
        codec = self._cached_codec(id)
        if isinstance(codec, InputError):
            raise InputError(f"the record's schema, {id}, cannot be used: {codec}", codec.code)
        return codec

    def _fetch_codec(self, id: int) -> Codec | InputError:
        return self._compile(self._lookup.schema(id))

    def _compile(self, schema: Schema) -> Codec | InputError:
        """A schema's fault is returned, not raised, so that it is cached too."""
        if schema.format not in self._formats:
            return InputError(f"its type is {schema.format[:40]!r}", "bad-record")
        try:
            return self._formats[schema.format](schema, self._lookup.referenced(schema))
        except InputError as error:
            return InputError(str(error), error.code)
        except RecursionError:
            return InputError("it is nested too deeply", "limit")
        except (msgspec.DecodeError, ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            return InputError(f"it is not valid {schema.format}: {str(error)[:300]}", "bad-record")


def _formats() -> dict[str, Callable[[Schema, dict[str, Schema]], Codec]]:
    with needing_extra("--schema-registry"):
        from stream_nb.records.registry.avro import AvroCodec
        from stream_nb.records.registry.json_schema import JsonSchemaCodec
        from stream_nb.records.registry.protobuf import ProtobufCodec
    return {"AVRO": AvroCodec, "PROTOBUF": ProtobufCodec, "JSON": JsonSchemaCodec}
