"""Reads and writes the values whose schemas a registry holds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.errors import InputError
from stream_nb.mail.limits import MAX_MAIL_BYTES
from stream_nb.records.outputs import AVRO_SCHEMAS
from stream_nb.records.registry.api import Api, Schema, SchemaRefused
from stream_nb.records.registry.api import RegistryAway as RegistryAway
from stream_nb.records.registry.codec import Codec
from stream_nb.records.registry.extra import needing_extra
from stream_nb.records.registry.framing import HEADER_BYTES, framed, schema_id
from stream_nb.records.registry.framing import is_framed as is_framed
from stream_nb.records.registry.lookup import Lookup
from stream_nb.records.wire import Outgoing

MAX_SCHEMAS = 512
"""So many are kept ready. Any other is fetched again."""
MAX_EARLIER_VERSIONS = 10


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
        self._output_ids: dict[str, int] = {}
        self._enriched_ids: dict[tuple[str, Schema], int] = {}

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

    def register_output(self, topic: str, kind: type) -> int:
        """Publishes the schema of predictions or label results. After this, `to_avro` makes no request."""
        from stream_nb.records.registry.own_records import own_schema

        if topic not in self._output_ids:
            subject, schema = _subject(topic), own_schema(AVRO_SCHEMAS[kind]).schema
            found = self._api.find(subject, schema)
            self._output_ids[topic] = self._api.register(subject, schema) if found is None else found
        return self._output_ids[topic]

    def to_avro(self, record: Outgoing, kind: type) -> Outgoing:
        """A PredictionRecord or a ResultRecord, which comes as JSON."""
        from stream_nb.records.registry.own_records import own_schema

        body = own_schema(AVRO_SCHEMAS[kind]).write(msgspec.json.decode(record.value or b""))
        return record._replace(value=framed(self.register_output(record.topic, kind), body))

    def with_verdict(self, value: bytes, verdict: dict[str, Any], source: str, topic: str) -> bytes:
        """A value of the topic `source` that `to_json` has read, as a value of `topic` with one more field."""
        codec, body = self._codec(value), value[HEADER_BYTES:]
        with _faults_of_schema("the record's schema cannot take a verdict"):
            enricher = codec.enricher(body)
        key = (topic, enricher.schema)
        if key not in self._enriched_ids:
            id = self._api.find(_subject(topic), enricher.schema)
            if id is None:
                self._register_earlier(value, source, topic)
                id = self._api.register(_subject(topic), enricher.schema)
            if len(self._enriched_ids) >= MAX_SCHEMAS:
                self._enriched_ids.clear()
            self._enriched_ids[key] = id
        return framed(self._enriched_ids[key], enricher.with_verdict(body, verdict))

    def _register_earlier(self, value: bytes, source: str, topic: str) -> None:
        """Gives `topic` the versions that `source` had before this value's, as far as the registry allows.

        Another partition may still bring records of those, and a registry that checks for backward
        compatibility would refuse an old schema after a new one.
        """
        with suppress(RegistryAway, InputError):
            own = self._lookup.schema(schema_id(value))
            for schema in self._lookup.versions_before(_subject(source), own, MAX_EARLIER_VERSIONS):
                with suppress(SchemaRefused, InputError), _faults_of_schema(""):
                    enricher = self._compile(schema).enricher(value[HEADER_BYTES:])
                    self._api.register(_subject(topic), enricher.schema)

    def _codec(self, value: bytes) -> Codec:
        if not is_framed(value):
            raise InputError("the record does not start with a zero byte and a schema's id", "bad-record")
        if len(value) > MAX_MAIL_BYTES:
            raise InputError(f"the record is larger than {MAX_MAIL_BYTES:,} bytes", "limit")
        codec = self._cached_codec(schema_id(value))
        if isinstance(codec, InputError):
            raise InputError(str(codec), codec.code)
        return codec

    def _fetch_codec(self, id: int) -> Codec | InputError:
        """A schema's fault is returned, not raised, so that it is cached too."""
        schema = self._lookup.schema(id)
        try:
            with _faults_of_schema(f"the record's schema, {id}, cannot be used"):
                return self._compile(schema)
        except InputError as error:
            return InputError(str(error), error.code)

    def _compile(self, schema: Schema) -> Codec:
        if schema.format not in self._formats:
            raise ValueError(f"its type is {schema.format!r}")
        return self._formats[schema.format](schema, self._lookup.referenced(schema))


@contextmanager
def _faults_of_schema(what: str) -> Iterator[None]:
    """A registry need not check its schemas, so one may be any JSON, and fail in any of these ways."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}", error.code) from None
    except RecursionError:
        raise InputError(f"{what}: it is nested too deeply", "limit") from None
    except KeyError as error:
        raise InputError(f"{what}: it lacks {str(error)[:300]}", "bad-record") from None
    except (msgspec.DecodeError, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{what}: {str(error)[:300]}", "bad-record") from None


def _subject(topic: str) -> str:
    return f"{topic}-value"


def _formats() -> dict[str, Callable[[Schema, dict[str, Schema]], Codec]]:
    with needing_extra("--schema-registry"):
        from stream_nb.records.registry.avro import AvroCodec
        from stream_nb.records.registry.json_schema import JsonSchemaCodec
        from stream_nb.records.registry.protobuf import ProtobufCodec
    return {"AVRO": AvroCodec, "PROTOBUF": ProtobufCodec, "JSON": JsonSchemaCodec}
