"""stream-nb compare"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.kind_type import KindType
from stream_nb.cli.options import bundle, declared_option, json_option
from stream_nb.cli.report import aligned, percent
from stream_nb.config import kinds
from stream_nb.config.groups import KafkaOptions
from stream_nb.config.option import options_of
from stream_nb.errors import SettingsError

if TYPE_CHECKING:
    from stream_nb.kafka.client.connection import Connection

REPORT_VERSION = 1

# Each stage says which topics it has, so only the options for reaching Kafka apply.
_connection_options = bundle(
    "connection",
    lambda **values: KafkaOptions(**values).connection(),
    **{
        name: declared_option(KafkaOptions, name)
        for name in options_of(KafkaOptions)
        if name != "name" and not name.endswith("_topic")
    },
)


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--since",
    type=KindType(kinds.MOMENT),
    metavar="WHEN",
    help="Only messages scored since then: how long ago, such as 2h, or a time such as 2025-03-01T09:30:00Z.",
)
@click.option(
    "--until", type=KindType(kinds.MOMENT), metavar="WHEN", help="Only messages scored before then."
)
@json_option
@_connection_options
def command(
    a: str, b: str, since: float | None, until: float | None, as_json: bool, connection: "Connection"
) -> None:
    """Compare the stages called A and B on the messages that both have scored, and say whether one is better.

    \b
      stream-nb compare mail shadow --since 7d
    """
    import json

    from stream_nb.kafka.comparing import compare

    if a == b:
        raise SettingsError("name two different stages")
    if since is not None and until is not None and since >= until:
        raise SettingsError("--since must be before --until")
    report = {"v": REPORT_VERSION, **compare(connection, (a, b), since, until)}
    click.echo(json.dumps(report) if as_json else comparison_text(report))


def comparison_text(report: dict[str, Any]) -> str:
    lines = list(aligned(list(_counts(report)), right=False))
    if report["labelled"]:
        lines += ["", *aligned(_figures(report["a"], report["b"]))]
    return "\n".join([*lines, "", *_conclusion(report), *_cautions(report)])


def _counts(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    matched_by = "input record" if report["matched_by"] == "input-record" else "id and digest"
    yield "Scored by both", f"{report['messages']:,}, matched by {matched_by}"
    for side in report["a"], report["b"]:
        if side["unmatched"]:
            yield "Left out", f"{side['unmatched']:,} that only {side['name']} scored"
        if side["repeats"]:
            yield "Left out", f"{side['repeats']:,} that {side['name']} had scored before"
    if report["retired"]:
        yield "Left out", f"{report['retired']:,} with a retired class as label or verdict"
    if report["unreadable"]:
        yield "Left out", f"{report['unreadable']:,} records that are no prediction or label result"
    if report["messages"]:
        yield "Same verdict", f"{report['agreed']:,} ({percent(report['agreement'])})"
        yield "With a label", f"{report['labelled']:,}"


def _figures(a: dict[str, Any], b: dict[str, Any]) -> list[list[str]]:
    return [
        ["Stage", "errors", "error rate", "wrong alone", "log loss"],
        *(
            [
                side["name"],
                f"{side['errors']:,}",
                percent(side["error_rate"]),
                f"{side['wrong_alone']:,}",
                f"{side['log_loss']:.4f}",
            ]
            for side in (a, b)
        ),
    ]


def _conclusion(report: dict[str, Any]) -> Iterator[str]:
    from stream_nb.metrics.paired import LEAST_TO_TELL

    a, b, verdict = report["a"], report["b"], report["verdict"]
    if not report["messages"]:
        yield "No message was scored by both, so there is nothing to compare."
        return
    if verdict == "no-labels":
        yield "None of these messages has a label, so it is not known which stage is better."
        return
    chance = "p < 0.001" if report["p_value"] < 0.001 else f"p = {report['p_value']:.3f}"
    if verdict == "too-few":
        alone = a["wrong_alone"] + b["wrong_alone"]
        yield f"Too little to tell: it takes {LEAST_TO_TELL} messages that only one stage got wrong, not {alone}."
    elif verdict == "within-chance":
        yield f"Neither is shown to be better: the difference could be chance ({chance}, McNemar's exact test)."
    else:
        better = a if verdict == "a-better" else b
        yield f"{better['name']} makes fewer errors, by more than chance ({chance}, McNemar's exact test)."
    span = _per_thousand(*report["interval"])
    yield f"With 95 % confidence, {b['name']} makes {span} errors in 1,000 labelled messages."


def _per_thousand(low: float, high: float) -> str:
    """
    >>> _per_thousand(-0.0114, -0.0006), _per_thousand(-0.002, 0.003), _per_thousand(0, 0.003)
    ('0.6 to 11.4 fewer', 'from 2.0 fewer to 3.0 more', '0.0 to 3.0 more')
    """
    if low < 0 < high:
        return f"from {-1000 * low:.1f} fewer to {1000 * high:.1f} more"
    least, most = sorted([abs(low), abs(high)])
    return f"{1000 * least:.1f} to {1000 * most:.1f} {'fewer' if low < 0 else 'more'}"


def _cautions(report: dict[str, Any]) -> Iterator[str]:
    for side in report["a"], report["b"]:
        if count := side["scored_after_label"]:
            yield (
                f"Note: {side['name']} scored {count:,} of these long after their labels came."
                " If its model had learned those labels by then, it looks better than it is."
            )
        if count := side["unknown_class"]:
            yield f"Note: {count:,} of the labels were of a class that {side['name']} did not have at the time."
