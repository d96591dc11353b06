import random
import tracemalloc
from contextlib import closing

from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.frame import KafkaBytes
from kafka.protocol.schemas.fields.codecs.encode_buffer import EncodeBuffer

from stream_nb.classifier.message import Message
from stream_nb.kafka.client.encoding import decode_huge_responses_in_place, encode_huge_requests_in_place
from stream_nb.kafka.client.memory import HUGE_BYTES
from stream_nb.kafka.publisher import Publisher
from stream_nb.kafka.rereading import Rereader
from stream_nb.records.wire import Location
from tests.support.kafka import produce, read_topic


def test_huge_records_arrive_whole_and_take_few_copies(bootstrap, connection, topics, monkeypatch):
    for method in ("ensure", "result"):  # so that they are put back
        monkeypatch.setattr(EncodeBuffer, method, getattr(EncodeBuffer, method))
    encode_huge_requests_in_place()
    mails = [b"A" + random.Random(size).randbytes(size) for size in (10, 2 * HUGE_BYTES, 20, HUGE_BYTES)]
    with Publisher(connection, topics) as publisher:
        tracemalloc.start()
        try:
            for raw in mails:
                publisher.message(Message(raw, id="one-partition")).result()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 3.5 * len(mails[1])
    assert [record.value for record in read_topic(bootstrap, topics.input, len(mails))] == mails


def test_huge_records_are_read_whole_and_take_few_copies(bootstrap, connection, topics, monkeypatch):
    monkeypatch.setattr(KafkaBytes, "read", KafkaBytes.read)  # so that they are put back
    for transport in (KafkaTCPTransport, KafkaSSLTransport):
        monkeypatch.setattr(transport, "_sock_recv", transport._sock_recv)
    decode_huge_responses_in_place()
    mails = [random.Random(size).randbytes(size) for size in (10, 6 * HUGE_BYTES, 20, HUGE_BYTES)]
    sent = produce(bootstrap, topics.input, mails, partition=0)
    places = [Location(topics.input, 0, each.offset) for each in sent]
    with closing(Rereader(connection)) as rereader:
        tracemalloc.start()
        try:
            assert len(list(rereader.read(places[1:2]))) == 1
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert [record.value for record in rereader.read(places)] == mails
    assert peak < 2.5 * len(mails[1])
