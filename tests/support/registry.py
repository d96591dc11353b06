"""A real schema registry, and confluent-kafka as the other client of it."""

import json
import os
import subprocess
import tarfile
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from platformdirs import user_cache_path

from stream_nb.drafts import draft_folder
from stream_nb.kafka.broker import HOST, free_port
from tests.support.programs import require_program, skip_if_quick

VERSION = "2.3.1.Final"
ARTIFACT = "apicurio-registry-app"
START_SECONDS = 180

BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
"""Without this, confluent-kafka first asks for associations, which only Confluent's own registry has."""
KNOWN_PROTOS = [
    *(f"google/protobuf/{name}" for name in ("descriptor", "duration", "struct", "timestamp", "wrappers")),
    *(f"google/type/{name}" for name in ("date", "datetime", "money", "timeofday")),
    *("confluent/meta", "confluent/type/decimal"),
]


@contextmanager
def real_registry(directory):
    """The URL of an Apicurio Registry that keeps its schemas in memory. Its log goes into `directory`."""
    java, port = require_program("java"), free_port()
    options = ["-Xmx400m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dquarkus.log.level=WARN"]
    options += [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}"]
    command = [java, *options, "-jar", _installed() / f"{ARTIFACT}-{VERSION}-runner.jar"]
    url, log = f"http://{HOST}:{port}/apis/ccompat/v6", directory / "registry.log"
    with log.open("wb") as out, subprocess.Popen(command, cwd=directory, stdout=out, stderr=out) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _takes_schemas(url):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield url
        finally:
            process.kill()


def _takes_schemas(url):
    """Its first schema also loads most of its classes, which a client's time-out should not have to cover."""
    schema = {"schema": json.dumps({"type": "record", "name": "First", "fields": []})}
    try:
        call(url, "GET", f"/schemas/ids/{call(url, 'POST', '/subjects/first/versions', schema)['id']}")
    except OSError:
        return False
    return True


def _installed():
    """The registry's folder in the user's cache. It appears whole or not at all."""
    folder = user_cache_path("stream-nb") / f"apicurio-registry-{VERSION}"
    if folder.is_dir():
        return folder
    artifact = f"-Dartifact=io.apicurio:{ARTIFACT}:{VERSION}:tar.gz:all"
    command = [require_program("mvn"), "-B", "-q", "dependency:copy", "-DoutputDirectory=.", artifact]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with draft_folder(folder.parent) as scratch:
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=600)
        if done.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no schema registry: {done.stdout}")
        with tarfile.open(scratch / f"{ARTIFACT}-{VERSION}-all.tar.gz") as archive:
            archive.extractall(scratch / "registry", filter="data")
        try:
            (scratch / "registry").rename(folder)
        except OSError:
            assert folder.is_dir()  # Another process was quicker.
    return folder


def call(url, method, path, body=None):
    """One request to the registry's REST interface."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(url + path, data, headers, method=method)) as answer:
        return json.load(answer)


def client(url):
    from confluent_kafka.schema_registry import SchemaRegistryClient

    return SchemaRegistryClient({"url": url})


def context(topic):
    from confluent_kafka.serialization import MessageField, SerializationContext

    return SerializationContext(topic, MessageField.VALUE)


def avro_writer(url, topic, schema, references=()):
    """A function from a dict to the value that confluent-kafka would produce to `topic`."""
    from confluent_kafka.schema_registry import Schema
    from confluent_kafka.schema_registry.avro import AvroSerializer

    registered = Schema(json.dumps(schema), "AVRO", list(references))
    serializer = AvroSerializer(client(url), registered, conf=BY_TOPIC)
    return lambda record: serializer(record, context(topic))


def avro_reader(url, topic):
    """A function from a value of `topic` to the dict that confluent-kafka reads in it."""
    from confluent_kafka.schema_registry.avro import AvroDeserializer

    deserializer = AvroDeserializer(client(url), conf=BY_TOPIC)
    return lambda value: deserializer(value, context(topic))


def record(name, /, **fields):
    """The Avro schema of a record."""
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def register(url, subject, schema, kind="AVRO", references=()):
    """Returns the five bytes that start a value of this schema. `references` are (name, subject) pairs."""
    body = {
        "schema": schema if isinstance(schema, str) else json.dumps(schema),
        "schemaType": kind,
        "references": [{"name": name, "subject": other, "version": 1} for name, other in references],
    }
    return call(url, "POST", f"/subjects/{subject}/versions", body)["id"].to_bytes(5)


def compile_proto(directory, **files):
    """The message classes, by full name, of .proto texts that may import each other and Confluent's files."""
    from confluent_kafka.schema_registry.common.protobuf import _init_pool
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from grpc_tools import protoc

    pool = descriptor_pool.DescriptorPool()
    _init_pool(pool)
    known = descriptor_pb2.FileDescriptorSet()
    for name in KNOWN_PROTOS:
        pool.FindFileByName(f"{name}.proto").CopyToProto(known.file.add())
    (directory / "known").write_bytes(known.SerializeToString())
    for name, text in files.items():
        (directory / f"{name}.proto").write_text(text)
    options = [f"-I{directory}", f"--descriptor_set_in={directory}/known", f"-o{directory}/compiled"]
    assert protoc.main(["protoc", *options, *(f"{name}.proto" for name in files)]) == 0
    for file in descriptor_pb2.FileDescriptorSet.FromString((directory / "compiled").read_bytes()).file:
        pool.Add(file)
    return message_factory.GetMessageClassesForFiles([f"{name}.proto" for name in files], pool)


def protobuf_value(url, topic, message):
    """What confluent-kafka would produce to `topic`."""
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

    return ProtobufSerializer(type(message), client(url), BY_TOPIC)(message, context(topic))


@contextmanager
def stand_in(answer, tls=None):
    """The URL of a server on loopback. `answer(request)` gives its status and body, and perhaps headers."""
    skip_if_quick("a server")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            status, body, *headers = answer(self)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(OSError):  # The client may have given up.
                self.send_response(status)
                for name, value in [("Content-Length", len(body)), *headers]:
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def forwarded(url, request):
    """For `stand_in`: what the registry at `url` answers to the request."""
    try:
        return 200, call(url, request.command, request.path, request.body and json.loads(request.body))
    except urllib.error.HTTPError as error:
        return error.code, error.read()
