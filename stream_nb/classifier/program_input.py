"""Reads the `x` that a program gives `NaiveBayes` as a stage would read it, and gives it the same ledger key.

A stage knows a message by its bytes or its JSON. A program's message is also the same one in any spelling
that reads as the same features, such as 30 and 30.0. So it has an alias too, made from those features.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import xxhash

from stream_nb.classifier.examples import MAIL_FIELDS, split_off_mail
from stream_nb.classifier.message import ledger_key, own_id, record_digest
from stream_nb.errors import InputError
from stream_nb.mail.features import extract, source_mail, tokens_without_links_and_signs
from stream_nb.mail.parse import Mail
from stream_nb.mail.sender import sender_of
from stream_nb.model.features import Features, as_builtin
from stream_nb.model.hashed.tokens import HashedTokens
from stream_nb.model.ledger import Key, Lesson
from stream_nb.model.model import Model
from stream_nb.model.python_values import builtin_throughout
from stream_nb.model.sender import Sender


def features_of(model: Model, x: Features) -> Features:
    """`x` itself, unless it is a JSON mail for a model that has learned mail."""
    if _is_json_mail(model, x) and _expects_json_mail(model):
        return _tokenised(x)
    return x


def sender_in(model: Model, x: Features) -> Sender | None:
    """The sender of the raw mail that `x` was made of, or of a JSON mail."""
    if _is_json_mail(model, x):
        mail = split_off_mail(x)[1]
    elif not isinstance(x, Mapping):
        return None
    else:
        mail = next((source_mail(value) for value in x.values() if isinstance(value, HashedTokens)), None)
    return None if mail is None else sender_of(mail)


def lesson_of(model: Model, x: Features, label: str, id: str | None, digest: str | None) -> Lesson:
    """The lesson that a person teaches with `x`. It has no key if it is not to be ledgered."""
    if digest is not None:
        if id is None or not isinstance(digest, str):
            raise InputError("give the prediction's digest as a string, together with its id", "bad-record")
        return Lesson(features_of(model, x), label, ledger_key(id, digest), "person")

    if id is None and isinstance(x, dict) and len(x) != 1 and not model.settings.reads_mail:
        return Lesson(x, label, None, "person")  # The quick way for a table's row.

    features, key = _as_on_a_stage(model, x, id)
    if id is None and not model.settings.reads_mail and (key is None or not model.knows(key)):
        return Lesson(features, label, None, "person")

    record = model.evidence.read(features)
    if id is None and record.mail is None:
        return Lesson(features, label, None, "person")

    # A mail is ledgered even without an id, because only the ledger knows the weight that it got.
    # The alias is frozen: it is the key under which the first release's `NaiveBayes` ledgered a message.
    content_digest = _content_digest(record.values, record.mail)
    key = key or ledger_key(str(id), content_digest)
    has_rows_without_alias = len(model.ledger) > len(model.aliases.rows)
    if has_rows_without_alias and (mail := _raw_mail(x)) is not None and not model.knows(key):
        released_key = str(id), _content_digest(record.values, tokens_without_links_and_signs(mail))
        key = released_key if model.knows(released_key) else key
    return Lesson(features, label, key, "person", alias=(str(id), content_digest))


def _content_digest(values: object, tokens: HashedTokens | None) -> str:
    content = values, None if tokens is None else tokens.to_bytes()
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(content, order="deterministic"))


def _as_on_a_stage(model: Model, x: Features, id: str | None) -> tuple[Features, Key | None]:
    """The features to learn, and a stage's key. There is no such key if a stage would not make them."""
    if (mail := _raw_mail(x)) is not None:
        return x, ledger_key(id or own_id(mail), mail.digest)
    if not _is_json_mail(model, x):
        return x, None if id is None else _record_key(model, x, id)
    key = _record_key(model, x, id)
    if _expects_json_mail(model) or (key is not None and model.knows(key)):
        return _tokenised(x), key
    return x, None


def _raw_mail(x: Features) -> Mail | None:
    """The mail of which `x` is the `mail_features`. With anything added, they are the program's own."""
    if not isinstance(x, Mapping) or len(x) != 1:
        return None
    (value,) = x.values()
    return source_mail(value) if isinstance(value, HashedTokens) else None


def _record_key(model: Model, x: Features, id: str | None) -> Key | None:
    """None for a record that JSON cannot hold. A JSON mail without an id is named by its digest."""
    try:
        record = msgspec.to_builtins(builtin_throughout(x), str_keys=True, enc_hook=as_builtin)
        digest = record_digest(record)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    key = ledger_key(id or digest, digest)
    if id is not None and isinstance(record, dict) and any(map(_is_whole_float, record.values())):
        # `train` reads the cell 2.0 of a table as 2, where a program is likely to have a float.
        row = {name: int(value) if _is_whole_float(value) else value for name, value in record.items()}
        row_key = ledger_key(id, record_digest(row))
        if model.knows(row_key) and not model.knows(key):
            return row_key
    return key


def _is_whole_float(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < 2**53


def _is_json_mail(model: Model, x: Features) -> bool:
    if not (model.settings.reads_mail and isinstance(x, Mapping)):
        return False
    if any(isinstance(value, HashedTokens) for value in x.values()):
        return False
    return any(isinstance(name, str) and name.lower() in MAIL_FIELDS for name in x)


def _expects_json_mail(model: Model) -> bool:
    """A model that has learned no mail, or that has a plain feature such as `subject`, takes plain features."""
    evidence = model.evidence
    return evidence.mail is not None and not any(name.lower() in MAIL_FIELDS for name in evidence.likelihoods)


def _tokenised(x: Features) -> Features:
    rest, mail = split_off_mail(x)
    return rest if mail is None else {**rest, **extract([mail])[0]}
