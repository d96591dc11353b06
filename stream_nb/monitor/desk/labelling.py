"""Shows a message's labels and changes them, without erasing one that the person has not seen."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
import xxhash

from stream_nb.classifier.message import Message
from stream_nb.errors import BrokerError, StreamNBError
from stream_nb.kafka.client.errors import acl_refusal
from stream_nb.monitor.access import Access
from stream_nb.monitor.desk.shelves import Shelf
from stream_nb.monitor.history.database import InMemory, NotBuilt
from stream_nb.monitor.history.entries import LabelEvent, message_code
from stream_nb.monitor.history.search import Search
from stream_nb.monitor.history.standing import KEPT_EVENTS, Standing, present_labels
from stream_nb.records.outputs import ResultRecord

_OWN_EVENTS = 1000


class Labelled(msgspec.Struct):
    labels: list[Standing]
    stamp: str
    """Changes whenever the labels do. A page sends back the one that it showed."""
    events: list[LabelEvent]


class Changed(StreamNBError):
    """The person acted on a view that is out of date."""


class Labelling:
    def __init__(self, access: Access, shelf: Shelf) -> None:
        self._access, self._shelf = access, shelf
        self._lock = threading.Lock()
        self._under_way: set[int] = set()
        self._own: OrderedDict[int, LabelEvent] = OrderedDict()
        """The outcomes of the latest labels from here, which the index may not have yet."""
        self._nothing = Search(InMemory())

    def of(self, messages: Sequence[int], search: Search | None = None) -> dict[int, Labelled]:
        """It needs no index, since the model has the labels."""
        try:
            return self._of(messages, search or self._shelf.search())
        except NotBuilt:
            return self._of(messages, self._nothing)

    def give(
        self, id: str, digest: str, label: str | None, seen: str | None, message: Message | None = None
    ) -> ResultRecord:
        """A label of None withdraws. Raises Changed if the message's stamp is no longer `seen`."""
        code = message_code(id, digest)
        if seen is None:
            return self._give(code, id, digest, label, message)
        with self._alone(code):
            self._catch_up()
            if self.of([code])[code].stamp != seen:
                raise Changed("Its label has changed meanwhile, so nothing was sent. Look again.")
            result = self._give(code, id, digest, label, message)
            with suppress(BrokerError):  # The label has taken effect, whatever happens now.
                self._catch_up()
        return result

    def _give(
        self, code: int, id: str, digest: str, label: str | None, message: Message | None
    ) -> ResultRecord:
        result = self._access.label(id, digest, label, message)
        if event := LabelEvent.of(result, time.time()):
            with self._lock:
                self._own.pop(code, None)
                self._own[code] = event
                if len(self._own) > _OWN_EVENTS:
                    self._own.popitem(last=False)
        return result

    def _of(self, messages: Sequence[int], search: Search) -> dict[int, Labelled]:
        events = search.events(messages, KEPT_EVENTS)
        for message in messages:
            own, known = self._own.get(message), events.setdefault(message, [])
            if own and all(event.source != own.source for event in known) and len(known) < KEPT_EVENTS:
                known.append(own)
        labels = present_labels(self._access, search, messages, events)
        return {each: Labelled(labels[each], _stamp(labels[each]), events[each]) for each in messages}

    def _catch_up(self) -> None:
        """A monitor that may not read the learn log can still give labels."""
        try:
            self._access.catch_up()
        except BrokerError as error:
            if acl_refusal(error) is None:
                raise

    @contextmanager
    def _alone(self, message: int) -> Iterator[None]:
        with self._lock:
            if message in self._under_way:
                raise Changed("Another label for it is on its way, so nothing was sent. Look again.")
            self._under_way.add(message)
        try:
            yield
        finally:
            self._under_way.discard(message)


def _stamp(labels: list[Standing]) -> str:
    return xxhash.xxh3_64_hexdigest(
        msgspec.json.encode([(each.user, each.label, each.by) for each in labels])
    )
