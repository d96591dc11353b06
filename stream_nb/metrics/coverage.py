"""How many of the latest predictions were labelled, and how many were corrected.

A label does not say when its message was scored. So the window holds whole spans of the log, each a run of
predictions with the labels that came after them, and a batch of late labels is never parted from its run.
"""

import msgspec

# The window holds at least this many predictions and this many labels, once there have been so many.
LEAST = 1_000
# A span has at least this many predictions.
LEAST_SPAN = 50


class Span(msgspec.Struct, array_like=True):
    predictions: int = 0
    labelled: int = 0
    errors: int = 0
    has_batch: bool = False
    """Whether it has taken in a batch of late labels."""


class Coverage(msgspec.Struct, array_like=True):
    """
    >>> coverage = Coverage()
    >>> coverage.predicted(25_000)
    >>> for n in range(1_000):
    ...     coverage.labelled(wrong=n < 50)
    >>> coverage.predicted(2_000)
    >>> coverage.total()
    Span(predictions=27000, labelled=1000, errors=50, has_batch=False)
    """

    spans: list[Span] = msgspec.field(default_factory=lambda: [Span()])

    def predicted(self, count: int) -> None:
        last = self.spans[-1]
        if count and last.labelled and last.predictions >= LEAST_SPAN:
            self._absorb_late_labels()
            self._drop_oldest()
            self.spans.append(Span())
        self.spans[-1].predictions += count

    def labelled(self, wrong: bool) -> None:
        self.spans[-1].labelled += 1
        self.spans[-1].errors += wrong

    def unlabelled(self, wrong: bool) -> None:
        """Take out the latest label of this kind."""
        for span in reversed(self.spans):
            if span.errors if wrong else span.labelled - span.errors:
                span.labelled -= 1
                span.errors -= wrong
                return

    def total(self) -> Span:
        return _sum(self.spans)

    def _absorb_late_labels(self) -> None:
        """More labels than predictions must be for earlier messages: those since the batch before."""
        spans = self.spans
        while len(spans) > 1 and spans[-1].labelled > spans[-1].predictions:
            start = len(spans) - 2
            while start and not spans[start].has_batch and not spans[start - 1].has_batch:
                start -= 1
            spans[start:] = [_sum(spans[start:])]
            spans[-1].has_batch = True

    def _drop_oldest(self) -> None:
        """A long run without labels stays until as many predictions have followed: its labels may come slowly."""
        spans, rest = self.spans, _sum(self.spans[1:])
        while rest.labelled >= LEAST and rest.predictions >= max(LEAST, spans[0].predictions):
            del spans[0]
            rest.predictions -= spans[0].predictions
            rest.labelled -= spans[0].labelled
        if len(spans) > LEAST:
            spans[1:3] = [_sum(spans[1:3])]


def _sum(spans: list[Span]) -> Span:
    return Span(
        sum(span.predictions for span in spans),
        sum(span.labelled for span in spans),
        sum(span.errors for span in spans),
    )
