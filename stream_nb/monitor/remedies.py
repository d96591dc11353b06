"""The commands that take labels back, as lines to paste into a shell."""

import shlex
from datetime import UTC, datetime


class Remedies:
    """
    >>> print(Remedies("mail", "kafka:9092").undo("o'neil", 60.5))
    stream-nb user undo --since 1970-01-01T00:01:00.499Z --name mail --bootstrap-servers kafka:9092 'o'"'"'neil'
    """

    def __init__(self, name: str, bootstrap_servers: str | None = None) -> None:
        self._stage = ["--name", name]
        if bootstrap_servers is not None:
            self._stage += ["--bootstrap-servers", bootstrap_servers]

    def undo(self, user: str, first: float) -> str:
        """Takes out a user's labels, from the one that was given at `first`."""
        name = ["--", user] if user.startswith("-") else [user]
        return shlex.join(["stream-nb", "user", "undo", "--since", _just_before(first), *self._stage, *name])

    def rollback(self, first: float) -> str:
        """Takes out all labels, from the one that was given at `first`."""
        return shlex.join(["stream-nb", "model", "rollback", "--since", _just_before(first), *self._stage])


def _just_before(time: float) -> str:
    """Kafka stamps its records to the millisecond."""
    moment = datetime.fromtimestamp(round(time - 0.001, 3), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
