"""The options for reaching a schema registry."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stream_nb.config.kinds import READABLE_FILE, TEXT
from stream_nb.config.option import option
from stream_nb.config.secrets import read_secret

if TYPE_CHECKING:
    from stream_nb.records.registry.registry import Registry


@dataclass(frozen=True, kw_only=True)
class RegistryOptions:
    schema_registry: str | None = option(
        TEXT, "Read Avro, Protobuf and JSON Schema through this registry.", placeholder="URL"
    )
    registry_ca: Path | None = option(READABLE_FILE, "Trust this PEM file for the registry's TLS.")
    registry_cert: Path | None = option(READABLE_FILE, "Client certificate for the registry.")
    registry_key: Path | None = option(READABLE_FILE, "Its key, if that is in a file of its own.")
    registry_user: str | None = option(TEXT, "Log in to the registry as this user.")
    registry_password_file: Path | None = option(READABLE_FILE, "Or set STREAM_NB_REGISTRY_PASSWORD.")

    def registry(self) -> "Registry | None":
        """Nothing is connected yet."""
        if self.schema_registry is None:
            return None
        from stream_nb.records.registry.registry import Registry

        return Registry(
            self.schema_registry,
            ca=self.registry_ca,
            cert=self.registry_cert,
            key=self.registry_key,
            user=self.registry_user,
            password=read_secret(self.registry_password_file, "STREAM_NB_REGISTRY_PASSWORD"),
        )
