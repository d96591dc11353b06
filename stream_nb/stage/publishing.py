"""What is published for one verdict, and whether the topics would take it."""

from collections.abc import Mapping

from stream_nb.classifier.classifier import Verdict
from stream_nb.errors import InputError
from stream_nb.records import outputs
from stream_nb.records.enrich import enriched
from stream_nb.records.routing import routed
from stream_nb.records.wire import Incoming, Outgoing, TopicNames, envelope_bytes
from stream_nb.stage.options import RECORD_OVERHEAD, ScoreOptions


def published(
    topics: TopicNames, options: ScoreOptions, record: Incoming, id: str, verdict: Verdict
) -> list[Outgoing]:
    """The prediction and the input's copies. Raises InputError if a topic would refuse one of them."""
    prediction = outputs.prediction_record(topics, record, id, verdict)
    if _size(prediction) > options.largest(prediction.topic):
        raise InputError(f"its prediction would be too large for {prediction.topic}", "limit")
    copies = [routed(topics, record, id, verdict)] if options.route else []
    if options.enrich:
        told = outputs.PredictionRecord.of(verdict)
        told.id = id
        copies.append(enriched(topics.enriched, record, told, options.registry))
    for copy in copies:
        if not fits_topic(copy, options.record_bytes):
            raise InputError(f"its copy would be too large for {copy.topic}", "limit")
    return [prediction, *copies]


def fits_topic(record: Outgoing, record_bytes: Mapping[str, int]) -> bool:
    """A topic whose limit is not known is taken to have room."""
    return record.topic not in record_bytes or _size(record) <= record_bytes[record.topic] - RECORD_OVERHEAD


def _size(record: Outgoing) -> int:
    return len(record.value or b"") + envelope_bytes(record)
