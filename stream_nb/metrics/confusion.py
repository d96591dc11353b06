"""How often each true class was given each verdict."""

from collections import Counter
from collections.abc import Iterable


class Confusion:
    """A sparse confusion matrix. A figure whose denominator is zero is None.

    >>> confusion = Confusion()
    >>> confusion.add("spam", "spam", 3)
    >>> confusion.add("spam", "ham")
    >>> confusion.accuracy, confusion.recall("spam"), confusion.precision("ham"), confusion.recall("ham")
    (0.75, 0.75, 0.0, None)
    """

    def __init__(self, cells: Iterable[tuple[str, str, int]] = ()) -> None:
        self.total = 0
        self.errors = 0
        self._cells: Counter[tuple[str, str]] = Counter()
        self._true: Counter[str] = Counter()
        self._predicted: Counter[str] = Counter()
        for true, predicted, count in cells:
            self.add(true, predicted, count)

    def add(self, true: str, predicted: str, count: int = 1) -> None:
        self._cells[true, predicted] += count
        self._true[true] += count
        self._predicted[predicted] += count
        self.total += count
        if true != predicted:
            self.errors += count

    def remove(self, true: str, predicted: str) -> bool:
        """Take one count out of a cell. An empty cell stays empty, and gives False."""
        if not self._cells[true, predicted]:
            return False
        self.add(true, predicted, -1)
        return True

    def count(self, true: str, predicted: str) -> int:
        return self._cells[true, predicted]

    def cells(self) -> list[tuple[str, str, int]]:
        """The cells that are not empty, as sorted (true, predicted, count)."""
        return sorted((true, predicted, count) for (true, predicted), count in self._cells.items() if count)

    @property
    def classes(self) -> list[str]:
        return sorted(self._true + self._predicted)

    @property
    def accuracy(self) -> float | None:
        return share(self.total - self.errors, self.total)

    def sizes(self) -> dict[str, int]:
        """How many messages each class truly has."""
        return {label: self._true[label] for label in self.classes}

    def precision(self, label: str) -> float | None:
        return share(self._cells[label, label], self._predicted[label])

    def recall(self, label: str) -> float | None:
        return share(self._cells[label, label], self._true[label])


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
