"""The options that the sources of `stream-nb ingest` share, and their checks."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_nb.cli.options import Decorator
from stream_nb.errors import InputError, SettingsError

if TYPE_CHECKING:
    from stream_nb.servers.users import Forwards

state_option = click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the progress is kept. Sources can share one.  [default: the user's state directory]",
)
label_option = click.option("--label", help="Learn every mail as this class, as for a spam trap.")
forwarded_option = click.option(
    "--forwarded", is_flag=True, help="Learn each attached mail as --label, for the user who forwarded it."
)


def local_domain_option(help: str = "Take forwards only from senders in this domain.") -> Decorator:
    return click.option("--local-domain", multiple=True, metavar="DOMAIN", help=f"{help} Repeatable.")


def checked_domains(given: Sequence[str]) -> frozenset[str]:
    for domain in given:
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", domain):
            raise SettingsError(f"--local-domain takes one domain, such as example.org, and not {domain!r}")
    return frozenset(domain.lower() for domain in given)


def chosen_forwards(forwarded: bool, label: str | None, local_domain: Sequence[str]) -> "Forwards | None":
    from stream_nb.servers.users import Forwards

    if not forwarded:
        if was_typed("local_domain"):
            raise SettingsError("--local-domain limits who may forward, so it needs --forwarded")
        return None
    if not label:
        raise SettingsError("--forwarded needs --label, such as --label spam")
    return Forwards(label, checked_domains(local_domain))


def check_user(name: str | None) -> None:
    from stream_nb.records.sending import user_headers

    try:
        user_headers([name or ""])
    except (InputError, UnicodeError) as error:
        raise SettingsError(f"the user's name cannot be used: {error}") from None


def was_typed(name: str) -> bool:
    """A shared file or environment may hold an option that is meant for another source."""
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
