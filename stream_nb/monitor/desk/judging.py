"""What the stage's model says of a message now, and the message laid out with the evidence."""

import heapq
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from stream_nb.classifier.classifier import Classifier, Verdict
from stream_nb.classifier.examples import MAIL_FIELDS, split_off_mail
from stream_nb.classifier.message import Message
from stream_nb.errors import StreamNBError
from stream_nb.kafka.description import Description
from stream_nb.mail.limits import MAX_TEXT_CHARS
from stream_nb.mail.parse import Mail, parse_mail
from stream_nb.mail.sender import sender_of
from stream_nb.monitor.access import Access
from stream_nb.monitor.desk.marks import Marked, marked
from stream_nb.records.changes import row_digest
from stream_nb.records.outputs import PredictionRecord

LISTED_EVIDENCE = 12
MARKED_EVIDENCE = 40
SHOWN_FIELDS = 300
FIELD_CHARS = 4000

OWN_FEATURES = (
    "this stage's workers use their program's own feature function, so only they can classify for it"
)
UNDESCRIBED = (
    "The stage's settings are unknown: its workers are of an earlier release, or its settings topic cannot be"
    " read. This verdict uses the standard fields and features, without costs or an unsure band."
)

_LEAST_SHARE = 0.7
"""Of the weakest evidence that is listed. What weighs less is not marked."""
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*+\n)++")


class Answer(PredictionRecord, kw_only=True):
    """The prediction that a worker would give now."""

    warning: str | UnsetType = UNSET
    """Why the stage's own verdict may differ."""
    rivals: tuple[str, ...] = ()
    """The evidence is for the first of these two classes, and against the second."""


class Shown(msgspec.Struct):
    """A message as text. No markup of the sender's is in it, so nothing can be loaded from outside."""

    is_mail: bool
    fields: list[tuple[str, Marked]]
    """A mail's headers, or a record's fields."""
    text: Marked
    is_cut: bool
    hosts: list[str]
    """Where its links lead."""
    address: str | None
    """The sender that a rule would go by."""


def judge(
    access: Access, message: Message, description: Description | None
) -> tuple[Answer, dict[str, float]]:
    """The answer, and the weights to mark. Nothing is published or learned."""
    if description is not None and description.own_features:
        raise StreamNBError(OWN_FEATURES)
    if access.state is None:
        raise StreamNBError("the stage has no model yet")
    known = description or Description()
    classifier = Classifier(known.decision, MARKED_EVIDENCE, None, known.ignored_headers)
    with access.lock:
        verdict = classifier.classify_one(message, access.state.model)
    weights = _strongest(verdict.evidence or []) if verdict.decided_by == "model" else {}
    answer = _answer(verdict)
    if known.layout.changes and answer.id is not None:
        answer.digest = row_digest(answer.id)
    if description is None:
        answer.warning = UNDESCRIBED
    return answer, weights


def _strongest(evidence: list[tuple[str, float]]) -> dict[str, float]:
    """In a short mail nearly every word is some evidence, and marking all of them would say nothing."""
    sizes = [abs(weight) for _, weight in evidence[:LISTED_EVIDENCE]]
    least = _LEAST_SHARE * min(sizes, default=0.0)
    return {feature: weight for feature, weight in evidence if abs(weight) >= least}


def _answer(verdict: Verdict) -> Answer:
    verdict.evidence = (verdict.evidence or [])[:LISTED_EVIDENCE]
    answer = Answer.of(verdict)
    answer.rivals = tuple(heapq.nlargest(2, verdict.probabilities, key=verdict.probabilities.__getitem__))
    return answer


def show(message: Message, weights: Mapping[str, float]) -> Shown:
    content = message.content
    mail: Mail | None
    if isinstance(content, bytes):
        mail = parse_mail(content)
        values = [(name, value) for name, each in mail.headers.items() for value in each]
    else:
        mail = split_off_mail(content)[1]
        values = [each for each in _flattened(content) if MAIL_FIELDS.get(each[0]) not in ("text", "html")]
    fields = [
        (name, _marked_field(name, value[:FIELD_CHARS], weights)) for name, value in values[:SHOWN_FIELDS]
    ]
    is_cut = len(values) > SHOWN_FIELDS or any(len(value) > FIELD_CHARS for _, value in values)
    if mail is None:
        return Shown(False, fields, [], is_cut, [], None)
    sender = sender_of(mail)
    return Shown(
        is_mail=isinstance(content, bytes),
        fields=fields,
        text=marked(_BLANK_LINES.sub("\n\n", mail.text).strip(), weights),
        is_cut=is_cut or "excess-text" in mail.signs or len(mail.text) >= MAX_TEXT_CHARS - 10,
        hosts=list(dict.fromkeys(mail.hosts)),
        address=sender.address if sender else None,
    )


def _flattened(record: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{path}{name}.")
        else:
            yield f"{path}{name}", value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _marked_field(name: str, value: str, weights: Mapping[str, float]) -> Marked:
    """A number or a category is evidence as a whole, and a text by its words."""
    if whole := weights.get(name) or weights.get(f"{name}={value}"):
        return [(value, whole)]
    return marked(value, weights, f"{name}: ", f"{name}:")  # a header's words, and those of a record's text
