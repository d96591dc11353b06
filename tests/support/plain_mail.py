"""The tokeniser and the mail model again, one word and one float at a time, for the real ones to equal.

The model leaves out rehearsal and fading, which need a long run of one label or a clock.
"""

import math
import re
from collections import Counter, defaultdict
from itertools import pairwise

from stream_nb.mail.fields import texts_of

LETTER = rb"[a-z0-9$\x80-\xff]"
WORD = re.compile(LETTER + rb"+(?:[.\-@_']" + LETTER + rb"+)*")
PAIR_FIELDS = {0: 0, 1: 1, 2: 2, 4: 5}


def word_hash(word):
    def number(eight):
        return int.from_bytes(eight.translate(bytes.maketrans(b".-@_'", b"\1\2\3\4\5")), "little")

    value = number(word[:8]) * 0x9E3779B97F4A7C15 % 2**64
    value ^= value >> 32
    if len(word) > 8:
        value += number(word[-8:]) * 0xC2B2AE3D27D4EB4F + len(word)
    return value * 0xD6E8FEB86659FD93 % 2**64 >> 32


def plain_ids(mail):
    worded, spelled = texts_of(mail)
    ids = set()
    for key, text in zip(*worded, strict=True):
        hashes = [word_hash(word) for word in WORD.findall(text.lower())]
        ids.update(key ^ value >> 10 for value in hashes)
        if key >> 22 in PAIR_FIELDS:
            pair_key = PAIR_FIELDS[key >> 22] << 22 | key % 2**22 ^ 0x2A5F19
            ids.update(pair_key ^ (a * 0x9E3779B1 + b) % 2**32 >> 10 for a, b in pairwise(hashes))
    for key, text in zip(*spelled, strict=True):
        text = re.sub(rb"\d", b"0", b" " + text.lower() + b" ")
        grams = [int.from_bytes(text[at : at + 4], "little") for at in range(len(text) - 3)]
        ids.update(key ^ gram * 0x9E3779B1 % 2**32 >> 10 for gram in grams)
    return sorted(ids)


def softmax(scores):
    odds = {c: math.exp(score - max(scores.values())) for c, score in scores.items()}
    return {c: each / sum(odds.values()) for c, each in odds.items()}


class PlainModel:
    def __init__(self):
        self.counts, self.totals, self.biases = {}, Counter(), Counter()
        self.weights = [0.55, 0.4, 1.0, 0.8, 1.8, 1.1, 1.0, 0.55, 0.4, 0.8, 0.8, 1.2]
        self.squares = {}

    def lags(self, ids, classes):
        fields = defaultdict(list)
        for token in ids:
            fields[token >> 22].append(token % 2**22)
        lags = {c: {} for c in classes}
        for f, rows in fields.items():
            sums = {c: sum(self.evidence(row, c) for row in rows) / (len(rows) + 1) ** 0.75 for c in classes}
            for c in classes:
                behind = sums[c] - max(sums.values())
                lags[c][f] = behind / (1 - behind / 7.5)
        return lags

    def evidence(self, row, c):
        if c not in self.counts or row not in self.counts[c]:
            return 0
        share = (self.totals[c] + 1) / (self.totals.total() + max(2, len(self.counts)))
        everywhere = sum(counts[row] for counts in self.counts.values())
        log = math.log(1 + self.counts[c][row] / (share * 0.5 * (1 + 0.35 * everywhere)))
        return log + 0.3 * log**2

    def scores(self, lags):
        return {c: self.biases[c] + sum(self.weights[f] * lag for f, lag in lags[c].items()) for c in lags}

    def predict(self, ids):
        return softmax(self.scores(self.lags(ids, self.counts)))

    def learn(self, ids, label):
        self.counts.setdefault(label, Counter())
        lags = self.lags(ids, self.counts if len(self.counts) > 1 else [label, "an empty rival"])
        scores = self.scores(lags)
        error = 1 - softmax({**scores, label: scores[label] - 3})[label]
        if error < 0.01:
            return
        self.count(ids, label, error)
        errors = {c: (c == label) - p for c, p in softmax(scores).items()}
        if len(self.counts) > 1 and errors[label] >= 0.001:
            self.fit(lags, errors, kept=1 - errors[label] / 2000)
        for _ in range(8 if error > 0.99 else 0):
            if self.predict(ids)[label] <= 0.6:
                self.count(ids, label, error / 2)

    def count(self, ids, label, error):
        self.totals[label] += error
        for token in ids:
            self.counts[label][token % 2**22] += error * math.sqrt(500 / (len(ids) + 20))

    def fit(self, lags, errors, kept):
        def step(name, slope, first):
            self.squares[name] = max(first, self.squares.get(name, first) * kept + slope**2)
            return slope / math.sqrt(self.squares[name])

        for f in range(len(self.weights)):
            slope = max(-4, min(4, sum(errors[c] * lags[c].get(f, 0) for c in lags)))
            self.weights[f] = max(0.02, self.weights[f] * (1 + 0.45 * step(f, slope, 1.5)))
        for c, error in errors.items():
            self.biases[c] += 0.6 * step(c, error, 11)
