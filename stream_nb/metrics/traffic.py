"""What a stage has published, by kind: since its start, and for its latest messages."""

from collections.abc import Mapping
from typing import Any

import msgspec

from stream_nb.metrics.confusion import share


class Tally(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """What one batch of one worker did."""

    predicted: dict[str, int] = {}
    """Sure predictions, by class."""
    unsure: int = 0
    dead_letters: dict[str, int] = {}
    outcomes: dict[str, int] = {}
    """Outcomes of labels that never reach the model: `unmatched` and `rejected`."""

    @property
    def predictions(self) -> int:
        return sum(self.predicted.values()) + self.unsure


class Traffic(Tally):
    """A sum of tallies."""

    messages: int = 0
    labelled: int = 0
    """With `errors`, the labels that were scored meanwhile. Workers of the first release report from these."""
    errors: int = 0

    def add(self, tally: Tally) -> None:
        _add_counts(self.predicted, tally.predicted)
        _add_counts(self.dead_letters, tally.dead_letters)
        _add_counts(self.outcomes, tally.outcomes)
        self.unsure += tally.unsure
        self.messages += tally.predictions + sum(tally.dead_letters.values())

    def merge(self, other: "Traffic") -> None:
        self.add(other)
        self.labelled += other.labelled
        self.errors += other.errors

    def report(self, retired: int = 0) -> dict[str, Any]:
        """`retired` is how many more predictions there were, of classes that are gone."""
        predictions = self.predictions + retired
        return {
            "predictions": predictions,
            "predicted": dict(sorted(self.predicted.items())),
            "unsure": self.unsure,
            "class_shares": {label: share(n, predictions) for label, n in sorted(self.predicted.items())},
            "unsure_share": share(self.unsure, predictions),
            "dead_letters": dict(sorted(self.dead_letters.items())),
            "outcomes": dict(sorted(self.outcomes.items())),
        }


def _add_counts(counts: dict[str, int], more: Mapping[str, int]) -> None:
    for name, count in more.items():
        counts[name] = counts.get(name, 0) + count
