"""The mail likelihood."""

import math
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from stream_nb.model.hashed.portable import LOG_UNIT, fixed_log, softmax
from stream_nb.model.hashed.table import Table
from stream_nb.model.hashed.tokens import FIELDS, ROW_BITS, HashedTokens

UNIT = 1 << 10


class MailLikelihood:
    def __init__(self, settings) -> None:
        self._alpha = max(settings.alpha, 1e-6)
        self._plain = settings.preset != "mail"
        self._table = Table()
        self._totals = []
        self._weights = [0.3] * FIELDS
        self._squares = [1e-6] * FIELDS

    def add_class(self):
        self._table.add_class()
        self._totals.append(0)

    def remove_class(self, c):
        self._table.remove_class(c)
        del self._totals[c]

    def _evidence(self, mail):
        whole = sum(self._totals) + UNIT * max(2, len(self._totals))
        scale = np.array(
            [[whole / (self._alpha * UNIT * (total + UNIT))] for total in self._totals], np.float32
        )
        return fixed_log(
            self._table.counts(self._table.rows_of(mail.ids)).astype(np.float32) * scale + np.float32(1)
        )

    def _fields(self, mail):
        bounds = mail.field_bounds()
        sizes = np.diff(bounds)
        present = sizes.nonzero()[0]
        sums = np.add.reduceat(self._evidence(mail), bounds[present], axis=1, dtype=np.int64)
        return present.tolist(), (sums / (np.sqrt(sizes[present] + 1) * LOG_UNIT)).tolist()

    def _scores(self, fields, sums):
        return [math.fsum(self._weights[f] * x for f, x in zip(fields, row)) for row in sums]

    def log_terms(self, mails: Sequence[HashedTokens]):
        return [self._scores(*self._fields(mail)) for mail in mails]

    def update(self, mail, c):
        weight = UNIT
        if not self._plain:
            fields, sums = self._fields(mail)
            p = softmax(self._scores(fields, sums) + [0.0] * (len(sums) == 1))
            weight = int((1 - p[c]) * UNIT)
            for at, f in enumerate(fields if len(sums) > 1 else []):
                g = sums[c][at] - math.fsum(q * row[at] for q, row in zip(p, sums))
                self._squares[f] += g * g
                self._weights[f] = max(0.01, self._weights[f] + 0.03 * g / math.sqrt(self._squares[f]))
        self._count(mail, c, weight)
        return weight

    def _count(self, mail, c, weight):
        if weight:
            self._table.add(self._table.rows_of(mail.ids), c, weight)
            self._totals[c] = max(0, self._totals[c] + weight)

    def revert(self, mail, c, receipt):
        self._count(mail, c, -(UNIT if receipt is None else receipt))

    def advance(self, time):
        pass

    def merge(self, other, positions):
        self._table.merge(other._table, positions)
        for total, c in zip(other._totals, positions):
            self._totals[c] += total

    def explain(self, mail, c, rival):
        evidence = self._evidence(mail)
        scale = np.array(self._weights) / np.sqrt(np.diff(mail.field_bounds()) + 1) / LOG_UNIT
        return list(
            zip(mail.ids.tolist(), ((evidence[c] - evidence[rival]) * scale[mail.ids >> ROW_BITS]).tolist())
        )

    def checksum(self):
        return msgspec.msgpack.encode(
            [self._table.rows, self._totals, self._weights, self._squares, self._table.fingerprints]
        )

    def describe(self):
        return {"rows": self._table.rows, "field_weights": self._weights}

    def dump(self) -> Iterator[bytes]:
        yield self.checksum()
        yield from self._table.dump()

    @classmethod
    def load(cls, settings, classes, pieces):
        self = cls(settings)
        self._table.rows, self._totals, self._weights, self._squares, _ = msgspec.msgpack.decode(next(pieces))
        for _ in range(classes):
            self._table.load_class(pieces)
        return self
