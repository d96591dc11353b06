"""All that the learn log has built up to an offset, and the bytes of its snapshot."""

import io
from dataclasses import dataclass, field

import msgspec

from stream_nb.errors import ModelFileError
from stream_nb.metrics.quality import Quality
from stream_nb.model.file import read_model, write_model
from stream_nb.model.model import Model

FORMAT = 1
_SIGNATURE = b"snb-snapshot"


class _Header(msgspec.Struct):
    stage: str
    partitions: int
    offset: int
    version: int
    quality: bytes


@dataclass
class State:
    stage: str
    """Tells this stage from an earlier one whose topics had the same names."""
    partitions: int
    model: Model
    quality: Quality = field(default_factory=Quality)
    offset: int = 0
    """The next offset of the learn log."""

    def to_bytes(self) -> bytes:
        """A signature, the format version, the header's length and the header, then a model file."""
        fields = _Header(
            self.stage, self.partitions, self.offset, self.model.version, self.quality.to_bytes()
        )
        header = msgspec.msgpack.encode(fields)
        out = io.BytesIO()
        out.write(_SIGNATURE + bytes([FORMAT]) + len(header).to_bytes(4, "big") + header)
        write_model(self.model, out)
        return out.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "State":
        source = io.BytesIO(data)
        if source.read(len(_SIGNATURE) + 1) != _SIGNATURE + bytes([FORMAT]):
            raise ModelFileError("the snapshot is damaged, or was written by a later version of stream-nb")
        try:
            header = msgspec.msgpack.decode(source.read(int.from_bytes(source.read(4), "big")), type=_Header)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ModelFileError("the snapshot's header is damaged") from error
        model = read_model(source)
        model.version = header.version
        return cls(header.stage, header.partitions, model, Quality.from_bytes(header.quality), header.offset)
