"""kafka-python's errors, as the rest of the product sees them."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from stream_nb.errors import BrokerError


class ClientError(BrokerError):
    """A request to Kafka failed. `Connection.explained` adds what was being done, and looks for the cause."""


class NotAllowed(ClientError):
    """Kafka's ACLs refuse the request."""


class OffsetGone(ClientError):
    """A partition does not hold the offset that was asked for: it was trimmed, or the topic is a new one."""


class TimedOut(ClientError):
    """Kafka did not answer in time."""


_KINDS: list[tuple[type[Exception], type[ClientError]]] = [
    (errors.AuthorizationError, NotAllowed),
    (errors.OffsetOutOfRangeError, OffsetGone),
    (errors.KafkaTimeoutError, TimedOut),
]


@contextmanager
def translated() -> Iterator[None]:
    """Raises a ClientError in place of any of kafka-python's errors. It also serves as a decorator."""
    try:
        yield
    except errors.KafkaError as error:
        if errors.ClusterAuthorizationFailedError.__name__ in str(error) and "InitProducerId" in str(error):
            # kafka-python passes this refusal on as text, in an error of no particular kind.
            raise NotAllowed("this user may write to no topic") from errors.ClusterAuthorizationFailedError()
        kind = next((ours for theirs, ours in _KINDS if isinstance(error, theirs)), ClientError)
        raise kind(str(error)) from error


def acl_refusal(error: BaseException | None) -> BaseException | None:
    """The refusal by Kafka's ACLs that lies behind an error, if there is one."""
    while error is not None and not isinstance(error, errors.AuthorizationError):
        error = error.__cause__
    return error
