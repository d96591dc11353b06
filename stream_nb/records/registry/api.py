"""The registry's REST interface. It follows no redirect, and calls no URL but the one it was given."""

import base64
import http.client
import ssl
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlsplit

import msgspec

from stream_nb.errors import SettingsError, StreamNBError

TIMEOUT_SECONDS = 4.0
MAX_ANSWER_BYTES = 8 << 20  # A registry keeps its schemas in Kafka records, of 1 MB unless raised.

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_NOT_FOUND = (40401, 40402, 40403)  # the registry's own codes for a subject, a version and a schema
_MAX_QUOTED = 400

_Answer = TypeVar("_Answer")


class RegistryAway(StreamNBError):
    """The registry cannot do now what a record needs. The record is not at fault, and is to be tried again."""


class SchemaRefused(RegistryAway):
    """The registry will not take a schema under a subject."""


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct, frozen=True, rename={"text": "schema", "format": "schemaType"}):
    text: str
    format: str = "AVRO"
    references: tuple[Reference, ...] | None = ()


class _Registered(msgspec.Struct):
    id: int


class _Fault(msgspec.Struct):
    error_code: int = 0
    message: str = ""


class _Response(NamedTuple):
    status: int
    body: bytes


class Api:
    def __init__(
        self,
        url: str,
        ca: Path | str | None,
        cert: Path | str | None,
        key: Path | str | None,
        user: str | None,
        password: str | None,
    ) -> None:
        try:
            parts = urlsplit(url.strip())
            self._host, self._port = parts.hostname or "", parts.port
            self._host.encode("idna")
        except ValueError:
            raise _bad_url() from None
        # A slash in a password ends the host early, and the rest of the password would be shown as a path.
        rest = parts.path + parts.query + parts.fragment
        if parts.scheme not in ("http", "https") or not self._host or "@" in rest or rest != parts.path:
            raise _bad_url()
        if "," in self._host + parts.path or " " in self._host:
            raise _bad_url()
        self._port = self._port or (443 if parts.scheme == "https" else 80)
        self._path = quote(parts.path.rstrip("/"), safe="/%:")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{self._path}"
        """Without the login."""
        if parts.scheme == "http" and (ca or cert or key):
            raise SettingsError("--registry-ca, --registry-cert and --registry-key need an https:// URL")
        self._tls = _tls_context(ca, cert, key) if parts.scheme == "https" else None
        self._headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        self._headers |= _login(
            user or unquote(parts.username or ""), password or unquote(parts.password or "")
        )

    def has_schemas(self) -> bool:
        subjects = self._call("GET", "/subjects?deleted=true&limit=1", list[msgspec.Raw])
        if subjects is None:
            raise self._no_registry("404")
        return bool(subjects)

    def schema(self, id: int) -> Schema | None:
        """None if the registry says that it has no such schema."""
        return self._call("GET", f"/schemas/ids/{id}?format=serialized", Schema)

    def version(self, subject: str, version: int) -> Schema | None:
        return self._call(
            "GET", f"{_path(subject)}/versions/{version}?deleted=true&format=serialized", Schema
        )

    def versions(self, subject: str) -> list[int]:
        return self._call("GET", f"{_path(subject)}/versions", list[int]) or []

    def find(self, subject: str, schema: Schema) -> int | None:
        """The schema's id, if the subject has it. A login that may only read can ask this."""
        found = self._call("POST", _path(subject), _Registered, schema)
        return None if found is None else found.id

    def register(self, subject: str, schema: Schema) -> int:
        registered = self._call("POST", f"{_path(subject)}/versions", _Registered, schema)
        if registered is None:
            raise SchemaRefused(
                f"the schema registry at {self.url} lacks what a schema for {subject} refers to"
            )
        return registered.id

    def away(self, what: str) -> RegistryAway:
        return RegistryAway(f"the schema registry at {self.url} {what}")

    def _call(
        self, method: str, path: str, answer: type[_Answer], sent: Schema | None = None
    ) -> _Answer | None:
        """None if the registry itself, and not some other server, says that it has no such thing."""
        status, body = self._exchange(method, path, None if sent is None else msgspec.json.encode(sent))
        if status == 200:
            if (decoded := _decode(body, answer)) is None:
                raise self._no_registry("something else than a registry's JSON")
            return decoded
        fault = _decode(body, _Fault) or _Fault()
        if status == 404 and fault.error_code in _NOT_FOUND:
            return None
        asked = f"{method} {path.partition('?')[0]}"
        if status == 401:
            given = "Authorization" in self._headers
            raise self.away(
                "refuses the login" if given else "wants a login: give --registry-user and its password"
            )
        if status == 403:
            raise self.away(f"forbids this client to {asked}")
        if status in (409, 422) and sent is not None:
            said = "".join(c if c.isprintable() else " " for c in fault.message[:_MAX_QUOTED])
            hint = "; relax that subject's compatibility" if status == 409 else ""
            raise SchemaRefused(
                f"the schema registry at {self.url} refuses the schema of {asked}: {said}{hint}"
            )
        if 300 <= status < 400:
            raise self.away(f"redirects ({status}), which is not followed: give its final URL")
        if status in (404, 405):
            raise self._no_registry(str(status))
        raise self.away(f"answers {status} {http.client.responses.get(status, 'unknown')} to {asked}")

    def _no_registry(self, answer: str) -> RegistryAway:
        return RegistryAway(
            f"{self.url} seems to be no schema registry: it answers {answer}. Check the URL's path;"
            " Apicurio's ends in /apis/ccompat/v7 or v6"
        )

    def _exchange(self, method: str, path: str, body: bytes | None) -> _Response:
        """Schemas are asked for seldom, so each request has a connection of its own."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        try:
            with closing(self._connection()) as connection:
                connection.request(method, self._path + path, body, self._headers)
                with connection.getresponse() as response:
                    return _Response(response.status, self._read(response, deadline))
        except TimeoutError:
            raise self.away(f"does not answer within {TIMEOUT_SECONDS:g} s") from None
        except ssl.SSLCertVerificationError as error:
            raise self.away(
                f"has a certificate that is not trusted: {error.verify_message}; see --registry-ca"
            ) from None
        except (ssl.SSLError, ConnectionResetError, BrokenPipeError) as error:
            cause = getattr(error, "reason", None) or "it closed the connection"
            hint = "it may want a --registry-cert, or http://" if self._tls else "it may want https://"
            raise self.away(f"breaks off ({cause}); {hint}") from None
        except OSError as error:
            raise self.away(f"cannot be reached: {error.strerror or error}") from None
        except http.client.HTTPException:
            raise self.away("gives no whole answer in HTTP") from None

    def _connection(self) -> http.client.HTTPConnection:
        if self._tls is None:
            return http.client.HTTPConnection(self._host, self._port, timeout=TIMEOUT_SECONDS)
        return http.client.HTTPSConnection(self._host, self._port, timeout=TIMEOUT_SECONDS, context=self._tls)

    def _read(self, response: http.client.HTTPResponse, deadline: float) -> bytes:
        body = bytearray()
        while piece := response.read1(1 << 16):
            body += piece
            if len(body) > MAX_ANSWER_BYTES:
                raise self.away(f"answers with more than {MAX_ANSWER_BYTES:,} bytes")
            if time.monotonic() > deadline + TIMEOUT_SECONDS:
                raise TimeoutError
        if response.length:
            raise http.client.IncompleteRead(b"")
        return bytes(body)


def _path(subject: str) -> str:
    return "/subjects/" + quote(subject, safe="")


def _decode(body: bytes, kind: type[_Answer]) -> _Answer | None:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _bad_url() -> SettingsError:
    """It does not quote the URL, which may hold a password."""
    return SettingsError(
        "--schema-registry must be one URL, such as https://registry.example.org:8081;"
        " a / ? or # in its password must be written as %2F, %3F or %23"
    )


def _login(user: str, password: str) -> dict[str, str]:
    if not (user or password):
        return {}
    if not (user and password):
        raise SettingsError(
            "a login to the schema registry needs --registry-user, and a password"
            " in STREAM_NB_REGISTRY_PASSWORD or --registry-password-file"
        )
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def _tls_context(ca: Path | str | None, cert: Path | str | None, key: Path | str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise SettingsError(f"--registry-ca {ca} is no readable PEM certificate: {error.strerror}") from None
    if key and not cert:
        raise SettingsError("--registry-key needs --registry-cert")
    if cert:
        try:
            context.load_cert_chain(cert, key, password="")  # With None, OpenSSL would prompt for one.
        except OSError:
            raise SettingsError(
                f"cannot use --registry-cert {cert} with the key in {key or cert}:"
                " both must be PEM and belong together, and the key must not be encrypted"
            ) from None
    return context
