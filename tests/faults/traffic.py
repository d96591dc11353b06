"""A seeded stream of mail and of every kind of label, sent in the background."""

import heapq
import itertools
import random
import sys
import threading
from contextlib import contextmanager

from stream_nb.classifier.message import Message
from stream_nb.demo.generated import generated_mail
from stream_nb.kafka.publisher import Publisher

OTHER = {"ham": "spam", "spam": "ham"}
BURST = 20  # messages that are sent together, since a commit costs far more than a message
LATEST = 300  # a label comes up to this many messages after its own
# In a hundred messages:
KINDS = {
    "plain": 68, "contrary": 2, "inline": 10, "late": 8, "early": 2, "twice": 1, "corrected": 2, "withdrawn": 1,
    "overruled": 1, "misspelt": 1, "orphan": 1, "whole mail": 1, "shared id": 1, "empty": 1,
}  # fmt: skip


USERS = [f"user{n}" for n in range(8)]


def script(seed):
    """For each message in turn: the message, and the labels that are sent before it, each with its user."""
    chance, later, order = random.Random(seed), [], itertools.count()
    for number, mail in enumerate(generated_mail(sys.maxsize, seed)):
        truth, id = mail.label, f"m{number}"
        users = tuple(chance.sample(USERS, chance.choice((0, 0, 1, 1, 1, 3))))
        message, now, afterwards = Message(mail.content, id, users=users), [], []
        match chance.choices(list(KINDS), list(KINDS.values()))[0]:
            case "inline":
                message.label = truth
            case "late":
                afterwards = [(id, truth)]
            case "contrary":
                afterwards = [(id, OTHER[truth])]
            case "early":
                now = [(id, truth)]
            case "twice":
                afterwards = [(id, truth)] * 2
            case "corrected":
                message.label, afterwards = OTHER[truth], [(id, truth)]
            case "withdrawn":
                afterwards = [(id, truth), (id, None)]
            case "overruled":
                afterwards = [(id, truth), (id, OTHER[truth], None, "machine")]
            case "misspelt":
                afterwards = [(id, truth + "m")]
            case "orphan":
                now = [(f"never-{number}", truth), (None, truth)]
            case "whole mail":
                now = [(f"whole-{number}", truth, None, "person", message)]
            case "shared id":
                message.id, message.label = f"m{number - 1}", truth
            case "empty":
                message = Message(b" ", id, truth)
        teacher = users[0] if users else None
        now = [(label, teacher) for label in now]
        due = number
        for label in afterwards:
            due += chance.randint(1, LATEST)
            heapq.heappush(later, (due, next(order), (label, teacher)))
        while later and later[0][0] <= number:
            now.append(heapq.heappop(later)[2])
        yield message, now


class Traffic:
    """A record that fails is not sent again: the checker goes by what Kafka has."""

    def __init__(self, connection, topics, seed, rate):
        self.rate = rate
        self._publisher = Publisher(connection, topics)
        self._script = script(seed)
        self._sending = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._flow, daemon=True)
        self._thread.start()

    @contextmanager
    def paused(self):
        with self._sending:
            self._publisher.flush()
            yield

    def _send(self, count):
        for message, labels in itertools.islice(self._script, count):
            for label, user in labels:
                self._publisher.label(*label, user=user)
            self._publisher.message(message)

    def burst(self, count):
        """Call it while paused."""
        self._send(count)
        self._publisher.flush()

    def close(self):
        self._closing.set()
        self._thread.join()
        self._publisher.close()

    def _flow(self):
        while not self._closing.wait(BURST / self.rate):
            with self._sending:
                self._send(BURST)
