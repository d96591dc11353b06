"""Running mean and variance (Welford 1962; weights: West 1979; merging: Chan, Golub and LeVeque 1979)."""

import msgspec

from stream_nb.model.counts import FORGOTTEN, ROUNDING

_FAR = 1e6
"""A value that multiplies `squares` by this much would round away six digits of the others' variance."""
_MAX_FAR = 8
"""More far values than this are no accident: they are the feature's real spread."""


class Moments(msgspec.Struct, array_like=True):
    """
    >>> moments = Moments()
    >>> for x in (1e9 + 1, 1e9 + 2, 1e9 + 3):
    ...     moments.update(x)
    >>> moments.mean, moments.variance()
    (1000000002.0, 1.0)
    """

    total: float = 0.0
    """The weight of the values: their number, unless they have faded."""
    mean: float = 0.0
    squares: float = 0.0
    """The sum of squared distances from the mean."""
    near: "Moments | None" = None
    """The moments without the `far` values, so that reverting a wild one loses no precision."""
    far: tuple[tuple[float, float], ...] = ()
    """(value, weight). Empty exactly when `near` is None."""

    def variance(self, ddof: int = 1) -> float:
        return self.squares / (self.total - ddof) if self.total > ddof else 0.0

    def update(self, x: float, weight: float = 1.0) -> None:
        delta = x - self.mean
        if self.near is not None or delta * delta > _FAR * self.squares:
            self._set_aside(x, weight)
            if not self.total:  # `x * weight / weight` may miss x, and would give a constant a variance.
                self.total, self.mean = weight, x
                return
        self.total += weight
        self.mean += delta * weight / self.total
        self.squares += weight * delta * (x - self.mean)

    def revert(self, x: float, weight: float = 1.0, first_edition: bool = False) -> None:
        if self.near is not None:
            self._revert_aside(self.near, x, weight, first_edition)
        elif self.total - weight < ROUNDING:
            self.total = self.mean = self.squares = 0.0
        else:
            delta, total = x - self.mean, self.total - weight
            mean = self.mean - delta * weight / total
            squares = self.squares - weight * delta * (x - mean)
            if weight < FORGOTTEN and squares < -self.squares:
                return  # it was dropped when all had faded, and is far from the values since
            self.total, self.mean = total, mean
            # What is left after the last different value has gone is rounding, not variance.
            self.squares = squares if squares > self.squares * 1e-13 else 0.0

    def merge(self, other: "Moments") -> None:
        if other.total:
            self.near, self.far = None, ()
            delta = other.mean - self.mean
            share = other.total / (self.total + other.total)
            self.squares += other.squares + delta * delta * self.total * share
            self.mean += delta * share
            self.total += other.total

    def fade(self, factor: float) -> None:
        self.total *= factor
        self.squares *= factor
        if self.total < FORGOTTEN:
            self.total, self.mean, self.squares, self.near, self.far = 0.0, 0.0, 0.0, None, ()
        if self.near is not None:
            self.near.fade(factor)
            self.far = tuple((x, weight * factor) for x, weight in self.far)

    def _set_aside(self, x: float, weight: float) -> None:
        """Until two values differ there is no spread to judge by, so their sizes stand in for it."""
        if self.near is None and not self.squares and self.mean * self.mean > _FAR * max(x * x, 1.0):
            self.near, self.far = Moments(), ((self.mean, self.total),)
        near = self.near or Moments(self.total, self.mean, self.squares)
        delta, spread = x - near.mean, near.squares or max(near.mean * near.mean, 1.0)
        if not near.total or delta * delta <= _FAR * spread:
            if near is self.near:
                near.update(x, weight)
        elif len(self.far) < _MAX_FAR:
            self.near, self.far = near, (*self.far, (x, weight))
        else:
            self.near, self.far = None, ()

    def _revert_aside(self, near: "Moments", x: float, weight: float, first_edition: bool) -> None:
        """A value's weight may lie partly in `far` and partly in `near`. Edition 1 looked in one place only."""
        far = list(self.far)
        while equal := [entry for entry in far if entry[0] == x]:
            closest = min(equal, key=lambda entry: abs(entry[1] - weight))
            far.remove(closest)
            weight -= closest[1]
            if weight < -ROUNDING:
                far.append((x, -weight))
            if weight <= ROUNDING or first_edition:
                break
        else:
            near.revert(x, weight, first_edition)
        self.total, self.mean, self.squares = near.total, near.mean, near.squares
        for value, its_weight in far:
            self.merge(Moments(its_weight, value))
        self.near, self.far = near if far else None, tuple(far)
