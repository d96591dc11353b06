"""The JSON below is the first release's. Each type must read it, and write it again with the same keys."""

import json

import msgspec
import pytest

from stream_nb.records.metrics import decode_metrics
from stream_nb.records.outputs import PredictionRecord, ResultRecord, decode_record

SOURCE = {"topic": "mail.in", "partition": 0, "offset": 17}
MODEL = {"version": 5, "checksum": "7ca8"}
PREDICTION = {"v": 1, "id": "m", "digest": "d", "label": None, "probabilities": {}, "unsure": True}
RESULT = {"v": 1, "id": None, "digest": None, "label": None, "outcome": "rejected"}
ALERT = {"v": 1, "type": "alert", "time": 1.5, "alert": "error-drift", "message": "It rose."}
WORKER = {
    "v": 1,
    "type": "worker",
    "time": 1.5,
    "worker": "w",
    "state": "running",
    "leader": True,
    "model": MODEL,
    "rate": 0.0,
    "latency_ms": None,
    "lag": {"in": 0, "labels": 0, "events": 0, "learn": 0},
    "totals": {"predictions": 0, "dead_letters": 0},
    "problems": [],
}


def compact(fields):
    return json.dumps(fields, separators=(",", ":")).encode()


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (PredictionRecord, {**PREDICTION, "model_version": 0, "source": SOURCE}),
        (PredictionRecord, {**PREDICTION, "model_version": 0, "evidence": [], "source": SOURCE}),
        (ResultRecord, {**RESULT, "source": SOURCE}),
        (ResultRecord, {**RESULT, "reason": "no label", "source": SOURCE}),
    ],
)
def test_a_record_is_written_as_released_and_read_past_later_fields(kind, fields):
    record = decode_record(compact({**fields, "later": [1]}), kind)
    assert msgspec.json.encode(record) == compact(fields)


@pytest.mark.parametrize(
    ("fields", "added"),
    [(ALERT, {}), (WORKER, {"edition": 1, "process": None, "warnings": [], "options": None})],
)
def test_so_is_a_record_of_the_metrics_topic(fields, added):
    record = decode_metrics(compact({**fields, "later": [1]}))
    assert msgspec.json.encode(record) == compact({**fields, **added})


def test_a_later_type_of_metrics_record_is_passed_over():
    assert decode_metrics(compact({**ALERT, "type": "later"})) is None
