"""A TCP relay in front of a test's own broker, whose connections can be cut or frozen."""

import socket
import threading
from contextlib import suppress

from stream_nb.kafka.broker import HOST


class Relay:
    """The broker must advertise `port`, or clients go round the relay."""

    def __init__(self, target_port):
        self._target = (HOST, target_port)
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"{HOST}:{self.port}"
        self._sockets = set()
        self.refusing = False
        self.dropping = None
        """`requests` or `answers`: that direction's bytes vanish, and the connections stay open."""
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def mend(self):
        """A stream with bytes missing is of no use, so those that lost any are cut."""
        if self.dropping:
            self.cut()
        self.refusing, self.dropping = False, None

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as broker:
            if self.refusing:
                return
            self._sockets |= {client, broker}
            answers = threading.Thread(target=self._pump, args=(broker, client, "answers"), daemon=True)
            answers.start()
            self._pump(client, broker, "requests")
            answers.join()
            self._sockets -= {client, broker}

    def _pump(self, source, sink, direction):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 18)) and self.dropping != direction:
                sink.sendall(data)
            while data:
                data = source.recv(1 << 18)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
