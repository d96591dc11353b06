"""The stage without a broker, with a clock that the test moves."""

import json

from stream_nb.kafka.topics import Topics
from stream_nb.model.settings import Settings
from stream_nb.records.wire import Outgoing
from stream_nb.stage.local import LocalStage
from stream_nb.stage.options import ScoreOptions

TOPICS = Topics("t")


def mail(text, id="one@example.org"):
    return f"Message-ID: <{id}>\nFrom: desk@example.org\nSubject: note\n\n{text}\n".encode()


class Bench:
    def __init__(self, directory, settings=None, **options):
        self.now = 1_000_000.0
        self.written = []
        settings = Settings.create(**(settings or {"preset": "mail"}))
        self.stage = LocalStage(TOPICS, settings, directory, ScoreOptions(**options), lambda: self.now)

    @property
    def model(self):
        return self.stage.state.model

    def send(self, value, key=None, headers=(), topic=TOPICS.input):
        """Returns what the stage wrote in answer."""
        if not (value is None or isinstance(value, bytes)):
            value = json.dumps(value).encode()
        return self._note(self.stage.send([Outgoing(topic, value, key, headers)]))

    def predict(self, value, **options):
        (prediction,) = objects(self.send(value, **options), TOPICS.predictions)
        return prediction

    def label(self, id, label, **fields):
        return outcomes(self.send({"id": id, "label": label, **fields}, topic=TOPICS.labels))

    def wait(self, seconds):
        self.now += seconds
        return outcomes(self._note(self.stage.tick()))

    def _note(self, records):
        self.written += records
        return records


def on(records, topic):
    return [record for record in records if record.topic == topic]


def objects(records, topic):
    return [json.loads(record.value) for record in on(records, topic)]


def outcomes(records):
    return [result["outcome"] for result in objects(records, TOPICS.label_results)]
