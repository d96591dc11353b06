"""The optional libraries. The modules that import them are themselves imported only on use."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_nb.errors import SettingsError


@contextmanager
def needing_extra(purpose: str) -> Iterator[None]:
    """Turns a failed import into the command that mends it."""
    try:
        yield
    except ImportError as error:
        raise SettingsError(
            f"{purpose} needs the extra 'registry', as {error.name} is not installed:"
            ' in a clone of stream-nb, run pip install ".[registry]"'
        ) from None
