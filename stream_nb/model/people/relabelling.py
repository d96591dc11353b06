"""Gives a label another name, or none, in all that is kept of users."""

from collections.abc import Iterator

import msgspec

from stream_nb.model.features import decode_features
from stream_nb.model.ledger import label_code
from stream_nb.model.people.journal import Said, Step
from stream_nb.model.people.labels import Labels
from stream_nb.model.people.memory import Memo, Memory
from stream_nb.model.people.names import name_code
from stream_nb.model.people.state import People, User
from stream_nb.model.state import ModelState


def relabel(model: ModelState, people: People, old: str, new: str | None, counted: set[int]) -> None:
    """A `new` of None retires the label. `counted` has the keys that had it in the model's ledger."""
    held = set(people.aside.relabel(old, new))
    if people.labels.pop(label_code(old), None) is not None:
        people.code_of(new)
    people.waiting = _memory(people.waiting, old, new)
    for code, user in people.users.items():
        user.memory = _memory(user.memory, old, new)
        if any(_may_name(packed, old) for packed in user.journal.steps):
            user.journal.replace([_step(step, old, new) for step in user.journal])
        people.retally(code)
    if new is None:
        _withdraw(model, people, counted, held)


def _withdraw(model: ModelState, people: People, counted: set[int], held: set[int]) -> None:
    """Follow up on the rows that were made blank, as a withdrawal would."""
    losers: dict[int, User] = {}
    for message in _messages(people):
        for code in Labels(model, people, message, {}).users():
            key = message ^ code
            if (key in counted or key in held) and (user := people.users.get(code)):
                user.shared = max(0, user.shared - (key in counted))
                user.held = max(0, user.held - (key in held))
                losers[code] = user
    gone = counted | held
    for code in sorted(losers):
        _settle_common(model, people, losers[code], gone)
        people.retally(code)


def _settle_common(model: ModelState, people: People, user: User, gone: set[int]) -> None:
    """Count again the labels without a user that stood aside for this user's."""
    code = name_code(user.name)
    for step in user.journal:
        if step.features and step.message ^ code in gone:
            Labels(model, people, step.message, decode_features(step.features)).settle_common()


def _messages(people: People) -> Iterator[int]:
    """Those that users have labelled. Each starts a chain, so no row leads to it."""
    links = {row.key: row.label for row in people.chain.rows}
    led_to = set(links.values())
    return (key for key in links if key not in led_to)


def _may_name(packed: bytes, label: str) -> bool:
    """A quick look at encoded steps or memos, most of which need no change."""
    return label.encode() in packed or label_code(label).to_bytes(8, "little") in packed


def _step(step: Step, old: str, new: str | None) -> Step:
    step.counted, step.held = _said(step.counted, old, new), _said(step.held, old, new)
    step.memos = [memo.pack() for memo in _memos(map(Memo.unpack, step.memos), old, new)]
    return step


def _said(said: Said, old: str, new: str | None) -> Said:
    if said.label != old:
        return said
    return Said() if new is None else msgspec.structs.replace(said, label=new)


def _memory(memory: Memory, old: str, new: str | None) -> Memory:
    if not _may_name(bytes(memory.packed), old):
        return memory
    return Memory(bytearray().join(memo.pack() for memo in _memos(iter(memory), old, new)))


def _memos(memos: Iterator[Memo], old: str, new: str | None) -> Iterator[Memo]:
    for memo in memos:
        if memo.label != label_code(old):
            yield memo
        elif new is not None:
            yield memo._replace(label=label_code(new))
