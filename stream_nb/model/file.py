"""The model file: a line that names the format, then a zstd stream of pieces, each with its length and hash.

The pieces are the header, one for each feature, the ledger's, the mail likelihood's, and an end mark. They
are written and read one at a time, so neither direction holds a second copy of the model.

Format 2 has the aliases' pieces before the end mark, and then the users' if there are any. Its header
has more fields. A model that needs none of this is written in format 1, which the workers of an older release can
read during an upgrade.
"""

import fcntl
import itertools
import os
import shutil
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

import msgspec
import xxhash
import zstandard

from stream_nb.drafts import draft_folder
from stream_nb.errors import LaterVersionError, ModelFileError
from stream_nb.model.aliases import Aliases
from stream_nb.model.class_names import ClassNames
from stream_nb.model.classes import Classes
from stream_nb.model.ledger import Ledger
from stream_nb.model.likelihoods.choice import KINDS
from stream_nb.model.mail_likelihood import choose_mail_likelihood
from stream_nb.model.model import Model
from stream_nb.model.people.state import People
from stream_nb.model.settings import Settings

FORMAT_VERSION = 2
"""The newest format. Each one that was ever written keeps its entry in `_DECODERS`."""
_MAGIC = b"stream-nb model "
_FRAME = struct.Struct("<IQ")
_END = 2**32 - 1
"""The length that marks the end."""
_MAX_PIECE = 2**30
"""A greater length is damage, and must not be allocated."""


class _Header(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    settings: Settings
    version: int
    classes: Classes
    features: list[tuple[str, str]]
    """Each feature's name and kind."""
    has_mail: bool
    time: float | None
    first_step: int
    python_labels: dict[str, bool | int | float]
    weighted: bool = False
    """From format 2: whether the ledger's pieces end with its weights."""
    names: ClassNames | None = None
    """From format 2."""


def write_model(model: Model, file: BinaryIO) -> None:
    file_format = 2 if _needs_format_2(model) else 1
    file.write(b"%s%d\n" % (_MAGIC, file_format))
    with zstandard.ZstdCompressor(level=1).stream_writer(file, closefd=False) as stream:
        for piece in _pieces(model):
            stream.write(_FRAME.pack(memoryview(piece).nbytes, xxhash.xxh3_64_intdigest(piece)))
            stream.write(piece)
        stream.write(_FRAME.pack(_END, 0))


def read_model(file: BinaryIO) -> Model:
    line = file.readline(len(_MAGIC) + 10)
    number = line.removeprefix(_MAGIC).removesuffix(b"\n")
    if not (line.startswith(_MAGIC) and number.isdigit()):
        raise ModelFileError("this is not a stream-nb model" if line else "the model file is empty")
    file_format = int(number)
    if file_format > FORMAT_VERSION:
        raise LaterVersionError(f"a model of format {file_format}")
    try:
        with zstandard.ZstdDecompressor().stream_reader(file, closefd=False) as stream:
            pieces = _checked_pieces(stream)
            model = _DECODERS[file_format](pieces)
            if next(pieces, None) is not None:
                raise ValueError("pieces left over")
            return model
    except (zstandard.ZstdError, msgspec.DecodeError, struct.error, ValueError, LookupError, StopIteration):
        raise ModelFileError("the model is damaged or cut short; restore it from a copy") from None


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Replace the file atomically: a reader, or a crash, sees the old model or the new one."""
    target = Path(os.path.realpath(path))
    try:
        with draft_folder(target.parent) as folder:
            draft = folder / "model"
            with draft.open("xb") as file:
                if target.exists():
                    _copy_access(target, draft)
                write_model(model, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        _flush_folder(target.parent)
    except OSError as error:
        raise ModelFileError(f"cannot write the model {path}: {error.strerror}") from None


def _copy_access(old: Path, new: Path) -> None:
    """The owner too, or a command run by root would take the file away from the service that uses it."""
    status = old.stat()
    with suppress(OSError):  # Only root can give a file away.
        os.chown(new, status.st_uid, status.st_gid)
    shutil.copymode(old, new)


def _flush_folder(folder: Path) -> None:
    """Until then, a power cut could bring the old file back."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """Wait for any other command that changes this file, whose work would be lost.

    For a new file, its folder is locked.
    """
    while True:
        descriptor = os.open(path if path.exists() else path.parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # If the other one replaced the file meanwhile, this lock is on the old file.
            if os.path.samestat(os.fstat(descriptor), (path if path.exists() else path.parent).stat()):
                yield
                return
        finally:
            os.close(descriptor)


def load_model(path: str | os.PathLike[str]) -> Model:
    try:
        with Path(path).open("rb") as file:
            return read_model(file)
    except OSError as error:
        raise ModelFileError(f"cannot read the model {path}: {error.strerror}") from None
    except ModelFileError as error:
        error.args = (f"{path}: {error}",)  # The error keeps its class, which may be LaterVersionError.
        raise


def _pieces(model: Model) -> Iterator[bytes | bytearray | memoryview]:
    evidence = model.evidence
    header = _Header(
        settings=model.settings,
        version=model.version,
        classes=evidence.classes,
        features=[(name, likelihood.kind) for name, likelihood in evidence.likelihoods.items()],
        has_mail=evidence.mail is not None,
        time=model.time,
        first_step=model.first_step,
        python_labels=model.python_labels,
        weighted=model.ledger.is_weighted,
        names=model.names or None,
    )
    yield msgspec.msgpack.encode(header)
    yield from map(msgspec.msgpack.encode, evidence.likelihoods.values())
    yield from model.ledger.dump()
    if evidence.mail:
        yield from evidence.mail.dump()
    if _needs_format_2(model):
        yield from model.aliases.rows.dump()
    if model.people:
        yield from model.people.dump()


def _needs_format_2(model: Model) -> bool:
    return bool(len(model.aliases.rows) or model.people or model.ledger.is_weighted or model.names)


def _checked_pieces(stream: IO[bytes]) -> Iterator[bytes]:
    while (frame := _FRAME.unpack(stream.read(_FRAME.size))) != (_END, 0):
        length, expected = frame
        piece = stream.read(length) if 0 < length <= _MAX_PIECE else b""
        if len(piece) != length or xxhash.xxh3_64_intdigest(piece) != expected:
            raise ValueError("wrong hash")
        yield piece


def _read_header(piece: bytes) -> _Header:
    """The piece has passed its hash check. So what is not understood in it is no damage, but newer."""
    try:
        header = msgspec.msgpack.decode(piece, type=_Header)
    except msgspec.ValidationError as error:
        raise LaterVersionError(f"the model's header ({error})") from None
    for _, kind in header.features:
        if kind not in KINDS:
            raise LaterVersionError(f"a model with the likelihood {kind!r}")
    return header


def _decode_format_1(pieces: Iterator[bytes]) -> Model:
    header = _read_header(next(pieces))
    model = Model(header.settings)
    model.version, model.time, model.first_step = header.version, header.time, header.first_step
    model.python_labels, model.names = header.python_labels, header.names or ClassNames()
    evidence = model.evidence
    evidence.classes = header.classes
    for name, kind in header.features:
        evidence.likelihoods[name] = msgspec.msgpack.decode(next(pieces), type=KINDS[kind])
    model.ledger = Ledger.load(model.settings.ledger_size, pieces, header.weighted)
    if header.has_mail:
        likelihood_class = choose_mail_likelihood(model.settings)
        evidence.mail = likelihood_class.load(model.settings, len(header.classes.labels), pieces)
    return model


def _decode_format_2(pieces: Iterator[bytes]) -> Model:
    model = _decode_format_1(pieces)
    model.aliases = Aliases(Ledger.load(model.settings.ledger_size, pieces))
    if (first := next(pieces, None)) is not None:
        model.people = People.load(model.settings.ledger_size, itertools.chain([first], pieces))
    return model


_DECODERS: dict[int, Callable[[Iterator[bytes]], Model]] = {1: _decode_format_1, 2: _decode_format_2}
