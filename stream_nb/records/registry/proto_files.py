"""Turns the .proto files that a registry holds into descriptors.

A registry gives a file as a descriptor in Base64 if it can, and otherwise as the text that was registered.
"""

import base64
import binascii
import importlib
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from stream_nb.records.registry.api import RegistryAway
from stream_nb.records.registry.codec import SCHEMAS

COMPILE_SECONDS = 20

_GOOGLE_FILES = {
    "protobuf": "any source_context type api descriptor duration empty field_mask struct timestamp wrappers",
    "type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng"
    " localized_text money month phone_number postal_address quaternion timeofday",
}
_CONFLUENT_FILES = ("confluent/meta.proto", "confluent/type/decimal.proto", "confluent/types/decimal.proto")


class ProtoFiles:
    """Files by the name under which they are imported. Each comes after those that it imports."""

    def __init__(self) -> None:
        self.files: dict[str, FileDescriptorProto] = {}

    def add(self, name: str, text: str) -> FileDescriptorProto:
        file = _from_base64(text) or _compile(text, {**_google_files(), **self.files})
        file.name = name
        self._enter(file)
        return file

    def _enter(self, file: FileDescriptorProto) -> None:
        """Producers register no references for the files that every registry knows."""
        for name in file.dependency:
            if name in self.files:
                continue
            if name in _CONFLUENT_FILES:
                self._enter(bundled_file(name))
            elif name in _google_files():
                self._enter(_google_files()[name])
            else:
                raise ValueError(f"it imports {name!r}, but has no reference to that")
        self.files[file.name] = file


def _from_base64(text: str) -> FileDescriptorProto | None:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (binascii.Error, ValueError, DecodeError):
        return None


@cache
def _google_files() -> dict[str, FileDescriptorProto]:
    modules = (
        importlib.import_module(f"google.{package}.{name}_pb2")
        for package, names in _GOOGLE_FILES.items()
        for name in names.split()
    )
    files = (FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) for module in modules)
    return {file.name: file for file in files}


@cache
def bundled_file(name: str) -> FileDescriptorProto:
    file = _compile((SCHEMAS / name).read_text(), _google_files())
    file.name = name
    return file


def _compile(text: str, known: dict[str, FileDescriptorProto]) -> FileDescriptorProto:
    """Runs protoc. An import finds only `known` and the bundled files: protoc takes no path that leads out."""
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--descriptor_set_in=known", "-o", "compiled"]
    try:
        with tempfile.TemporaryDirectory(prefix="stream-nb-") as scratch:
            folder = Path(scratch)
            (folder / "known").write_bytes(FileDescriptorSet(file=known.values()).SerializeToString())
            (folder / "source").mkdir()
            (folder / "source/stream-nb-schema.proto").write_text(text, encoding="utf-8")
            done = subprocess.run(
                [*command, "-Isource", f"-I{SCHEMAS}", "stream-nb-schema.proto"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=COMPILE_SECONDS,
            )
            if done.returncode == 0:
                return FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RegistryAway(f"cannot run protoc, in a temporary folder, on a schema: {error}") from None
    # Only a complaint about a line is the schema's fault. Anything else must not make dead letters.
    if complaint := re.search(
        r"^(?:source/)?stream-nb-schema\.proto:((?!.*warning).*)", done.stderr, re.MULTILINE
    ):
        raise ValueError(f"protoc says {complaint[1].strip()[:200]!r}")
    raise RegistryAway(f"protoc ended with code {done.returncode} on a schema: {done.stderr[-200:]!r}")
