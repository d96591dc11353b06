"""Keeps a board's lag fresh."""

import time

from stream_nb.errors import BrokerError
from stream_nb.kafka.client.admin import Admin
from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.lag import LagMeter
from stream_nb.kafka.topics import Topics
from stream_nb.monitor.board import Board

EVERY_SECONDS = 1.5
COUNTING_SECONDS = 0.25
RETRY_SECONDS = 10


class LagGauge:
    def __init__(self, connection: Connection, topics: Topics) -> None:
        self._connection = connection
        self._meter = LagMeter(connection, topics, COUNTING_SECONDS)
        self._admin: Admin | None = None
        self._due = 0.0

    def update(self, board: Board) -> None:
        """Raises BrokerError if Kafka is away. Any other failure leaves only the lag unknown."""
        if time.monotonic() < self._due:
            return
        try:
            self._admin = self._admin or Admin(self._connection)
            with self._connection.explained("read the group's offsets"):
                board.take_lag(self._meter.measure(self._admin))
            self._due = time.monotonic() + EVERY_SECONDS
        except BrokerError as error:
            self.close()
            self._connection.check()
            board.take_lag(None, str(error))
            self._due = time.monotonic() + RETRY_SECONDS

    def close(self) -> None:
        close_quietly(self._admin, self._meter)
        self._admin, self._due = None, 0.0
