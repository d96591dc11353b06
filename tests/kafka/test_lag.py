from contextlib import closing

from stream_nb.kafka import lag
from stream_nb.kafka.client.admin import administer
from stream_nb.kafka.client.connection import close_quietly
from stream_nb.kafka.lag import LagMeter
from stream_nb.kafka.sampling import MAX_READ_BYTES
from tests.support.kafka import produce, wait_for


def test_markers_and_aborted_records_do_not_wait(bootstrap, connection, topics, monkeypatch):
    producer = connection.producer(transactional_id=f"{topics.name}.sender")
    producer.init_transactions()
    for end in producer.commit_transaction, producer.abort_transaction, producer.commit_transaction:
        producer.begin_transaction()
        for n in range(10):
            producer.send(topics.input, b"{}", partition=n % 2)
        producer.flush()
        end()
    close_quietly(producer)
    with administer(connection, "measure") as admin:
        with closing(LagMeter(connection, topics, 0.2)) as meter:
            wait_for(lambda: meter.measure(admin) == {"in": 20, "labels": 0, "events": 0})
            produce(bootstrap, topics.labels, [b"x" * 2 * MAX_READ_BYTES, b"{}"])
            assert meter.measure(admin) == {"in": 20, "labels": 2, "events": 0}
        monkeypatch.setattr(lag, "MOST_COUNTED", 5)
        with closing(LagMeter(connection, topics, 0.2)) as meter:
            assert meter.measure(admin)["in"] == 36
