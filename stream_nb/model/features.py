"""A record's features, and their form as bytes."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from stream_nb.errors import InputError, LaterVersionError
from stream_nb.model.hashed.tokens import HashedTokens
from stream_nb.model.python_values import builtin, builtin_throughout

Features = Mapping[Any, Any]
"""Names with a number, a string, a bool, a time, None (missing), a list, a nested mapping or `HashedTokens`."""

_HASHED_TOKENS = 1
"""The MessagePack extension type of `HashedTokens`."""


def _pack(value: object) -> object:
    if isinstance(value, HashedTokens):
        return msgspec.msgpack.Ext(_HASHED_TOKENS, value.to_bytes())
    return as_builtin(value)


def _pack_as_first_edition(value: object) -> object:
    """To that edition, numpy's times in nanoseconds are numbers."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else _pack(value)


def as_builtin(value: object) -> object:
    """A numpy or pandas value, or an instance of a subclass, as the plain type that msgspec can encode."""
    if type(converted := builtin(value)) is not type(value):
        return converted
    if isinstance(value, str):  # msgspec takes no subclasses, such as the headers of an `EmailMessage`
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is not supported")


def _unpack(code: int, data: memoryview) -> HashedTokens:
    if code != _HASHED_TOKENS:
        raise LaterVersionError(f"a feature of extension type {code}")
    return HashedTokens.from_bytes(bytes(data))


_encoder = msgspec.msgpack.Encoder(enc_hook=_pack)
_first_encoder = msgspec.msgpack.Encoder(enc_hook=_pack_as_first_edition)
_decoder = msgspec.msgpack.Decoder(dict[Any, Any], ext_hook=_unpack)


def encode_features(x: Features, first_edition: bool = False) -> bytes:
    """The features as MessagePack, which keeps every bit of a float.

    >>> decode_features(encode_features({"size": 0.1, "tags": ["a"]}))
    {'size': 0.1, 'tags': ['a']}
    """
    try:
        return _first_encoder.encode(x) if first_edition else _encoder.encode(builtin_throughout(x))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"a value cannot be stored ({type(error).__name__})") from None


def decode_features(data: bytes) -> Features:
    """Raises InputError on damage, and LaterVersionError on a kind of value that a later release added."""
    try:
        return _decoder.decode(data)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"stored features are damaged ({type(error).__name__})", "bad-record") from None
