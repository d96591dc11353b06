"""Whether a label given with probability p is right p of the time."""

from bisect import bisect_right

# Narrow toward 1, where most predictions lie and where a filter is trusted to act alone.
EDGES = (0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99, 0.999, 1.0)


class Calibration:
    """Counts predictions by the probability of their label.

    >>> calibration = Calibration()
    >>> for right in (True, True, True, False):
    ...     calibration.add(0.75, right)
    >>> calibration.bins()
    [{'from': 0.7, 'to': 0.8, 'messages': 4, 'probability': 0.75, 'right': 0.75}]
    """

    def __init__(self) -> None:
        self._messages = [0] * (len(EDGES) - 1)
        self._right = self._messages.copy()
        self._probability = [0.0] * len(self._messages)

    def add(self, probability: float, right: bool) -> None:
        at = min(bisect_right(EDGES, probability), len(self._messages)) - 1
        self._messages[at] += 1
        self._right[at] += right
        self._probability[at] += probability

    def bins(self) -> list[dict[str, float]]:
        """For each bin in use, the mean probability and the share of labels that were right."""
        return [
            {
                "from": EDGES[at],
                "to": EDGES[at + 1],
                "messages": messages,
                "probability": self._probability[at] / messages,
                "right": self._right[at] / messages,
            }
            for at, messages in enumerate(self._messages)
            if messages
        ]
