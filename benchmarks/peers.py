"""stream-nb and the filters it is measured against, behind one face. Each reads raw mail by its own means.

`ask` gives a log weight for each class that the filter knows, and `teach` gives it a label.
"""

import email
import math
import re
import shutil
import subprocess
import tempfile
from importlib.util import find_spec

_TINY = 1e-300
_TAG = re.compile(r"<[^>]*>")


def mail_text(raw):
    """Subject, sender and text parts, read with the standard library as a user of river would."""
    message = email.message_from_bytes(raw)
    parts = [part for part in message.walk() if part.get_content_maintype() == "text"]
    return " ".join([str(message["subject"] or ""), str(message["from"] or ""), *map(_words, parts)])


def _words(part):
    """HTML tags are dropped, which halves river's errors."""
    text = _decode(part.get_payload(decode=True) or b"", part.get_content_charset())
    return _TAG.sub(" ", text) if part.get_content_subtype() == "html" else text


def _decode(content, charset):
    try:
        return content.decode(charset or "utf-8", "replace")
    except LookupError:
        return content.decode("utf-8", "replace")


class _InProcess:
    """Reads a mail once, though it is asked about and then taught."""

    _raw = _features = None

    def features(self, raw):
        if raw is not self._raw:
            self._raw, self._features = raw, self.read(raw)
        return self._features


class StreamNB(_InProcess):
    installed = True

    def __init__(self):
        from stream_nb import NaiveBayes, mail_features

        self.model, self.read = NaiveBayes(preset="mail"), mail_features

    def ask(self, raw):
        probabilities = self.model.predict_proba_one(self.features(raw))
        return {label: math.log(max(p, _TINY)) for label, p in probabilities.items()}

    def teach(self, raw, label):
        self.model.learn_one(self.features(raw), label)


class River(_InProcess):
    """BagOfWords and MultinomialNB, as they come."""

    installed = bool(find_spec("river"))

    def __init__(self):
        from river import feature_extraction, naive_bayes

        self.words, self.model = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB()

    def read(self, raw):
        return self.words.transform_one(mail_text(raw))

    def ask(self, raw):
        return self.model.joint_log_likelihood(self.features(raw))

    def teach(self, raw, label):
        self.model.learn_one(self.features(raw), label)


class VowpalWabbit(_InProcess):
    """Logistic regression on the distinct byte 4-grams of the first 3,000 bytes."""

    installed = bool(find_spec("vowpalwabbit"))

    def __init__(self):
        import vowpalwabbit

        self.model = vowpalwabbit.Workspace("--loss_function logistic -b 22 --quiet")

    def read(self, raw):
        grams = dict.fromkeys(raw[at : at + 4] for at in range(min(len(raw), 3000) - 3))
        return "| x" + " x".join(gram.hex() for gram in grams)

    def ask(self, raw):
        return {"ham": 0.0, "spam": self.model.predict(self.features(raw))}

    def teach(self, raw, label):
        self.model.learn(f"{1 if label == 'spam' else -1} {self.features(raw)}")


class Bogofilter:
    """One process for each mail, with its built-in settings."""

    installed = bool(shutil.which("bogofilter"))

    def __init__(self):
        self.folder, self.labels = tempfile.TemporaryDirectory(), set()

    def ask(self, raw):
        if not self.labels:
            return {}
        spam = float(self._run(raw, "-TT"))
        return {"ham": math.log(max(1 - spam, 1e-16)), "spam": math.log(max(spam, 1e-16))}

    def teach(self, raw, label):
        self.labels.add(label)
        self._run(raw, "-s" if label == "spam" else "-n")

    def _run(self, raw, flag):
        done = subprocess.run(
            ["bogofilter", "-C", "-d", self.folder.name, flag], input=raw, capture_output=True
        )
        if done.returncode > 2:  # Up to 2 it is the verdict.
            raise RuntimeError(done.stderr.decode())
        return done.stdout


FILTERS = {"stream-nb": StreamNB, "bogofilter": Bogofilter, "Vowpal Wabbit": VowpalWabbit, "river": River}
