"""The options of a worker and of every client of a stage, and what is built from them.

To add an option, add a field. The imports are inside the methods, so that --help loads no heavy library.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_nb.config.kinds import (
    COMMA_LIST,
    DIRECTORY,
    DURATION,
    FILE_OR_MAPPING,
    FLAG,
    HEADER_NAME,
    NUMBER,
    READABLE_FILE,
    SETTING,
    START,
    TEXT,
    integer,
    one_of,
)
from stream_nb.config.option import option, options_of
from stream_nb.config.records import RecordOptions
from stream_nb.config.secrets import read_secret

if TYPE_CHECKING:
    from stream_nb.kafka.client.connection import Connection
    from stream_nb.kafka.topics import Topics
    from stream_nb.kafka.worker.start import From
    from stream_nb.kafka.worker.worker import WorkerOptions
    from stream_nb.model.decision import Decision


def _topic(suffix: str) -> Any:
    return option(TEXT, f"In place of NAME.{suffix}.", placeholder="TOPIC")


@dataclass(frozen=True, kw_only=True)
class KafkaOptions:
    bootstrap_servers: str = option(
        COMMA_LIST, "Where Kafka is.", default="localhost:9092", placeholder="HOST:PORT,..."
    )
    name: str = option(TEXT, "Prefix of the topics, and the group.", default="mail")
    input_topic: str | None = _topic("in")
    labels_topic: str | None = _topic("labels")
    predictions_topic: str | None = _topic("predictions")
    label_results_topic: str | None = _topic("label-results")
    metrics_topic: str | None = _topic("metrics")
    dead_letters_topic: str | None = _topic("dead-letters")
    kafka_tls: bool = option(FLAG, "Use TLS, trusting the system's authorities.", default=False)
    kafka_ca: Path | None = option(READABLE_FILE, "Use TLS, trusting this PEM file instead.")
    kafka_cert: Path | None = option(READABLE_FILE, "Client certificate, for mutual TLS.")
    kafka_key: Path | None = option(READABLE_FILE, "Its key, if that is in a file of its own.")
    kafka_key_password_file: Path | None = option(READABLE_FILE, "Or set STREAM_NB_KAFKA_KEY_PASSWORD.")
    kafka_sasl: str | None = option(
        one_of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"), "Log in with this SASL mechanism."
    )
    kafka_user: str | None = option(TEXT, "The SASL user.")
    kafka_password_file: Path | None = option(READABLE_FILE, "Or set STREAM_NB_KAFKA_PASSWORD.")
    kafka_setting: tuple[tuple[str, Any], ...] = option(
        SETTING, "Any other kafka-python setting.", repeatable=True
    )

    def connection(self) -> "Connection":
        """Nothing is connected yet."""
        from stream_nb.kafka.client.connection import Connection
        from stream_nb.kafka.client.security import Security

        security = Security(
            tls=self.kafka_tls,
            ca=self.kafka_ca,
            cert=self.kafka_cert,
            key=self.kafka_key,
            key_password=read_secret(self.kafka_key_password_file, "STREAM_NB_KAFKA_KEY_PASSWORD"),
            sasl=self.kafka_sasl,
            user=self.kafka_user,
            password=read_secret(self.kafka_password_file, "STREAM_NB_KAFKA_PASSWORD"),
        )
        return Connection(self.bootstrap_servers, security, dict(self.kafka_setting))

    def topics(self) -> "Topics":
        """As they were given. The stage may have renamed others."""
        from stream_nb.kafka.topics import RENAMEABLE, Topics

        return Topics(self.name, {role: getattr(self, f"{role}_topic") for role in RENAMEABLE})


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    preset: str | None = option(
        one_of("auto", "mail", "textbook", "river"),
        "The kind of model.  [default: mail, and auto for a table]",
    )
    alpha: float | None = option(NUMBER, "The smoothing constant.  [default: the preset's]")
    labels: str | None = option(COMMA_LIST, "The only classes allowed, such as ham,spam.")
    half_life: float | None = option(
        DURATION, "Let evidence lose half its weight in this time.  [default: never]"
    )
    schema: Path | Mapping[str, Any] | None = option(
        FILE_OR_MAPPING, "A TOML file that sets or ignores features' likelihoods."
    )
    ledger_size: int | None = option(
        integer(), "How many of the latest labels can be corrected or known again."
    )

    def model_settings(self) -> dict[str, Any]:
        """Only those that were given, since a model that exists keeps its own for the rest."""
        values = {name: getattr(self, name) for name in options_of(ModelOptions)}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class DecisionOptions:
    unsure: str | None = option(
        COMMA_LIST,
        "Mark as unsure: a label below 0.9, P(spam) within 0.2,0.99, or by class, as in ham=0.8,spam=0.99.",
        placeholder="BAND",
    )
    cost: str | None = option(
        COMMA_LIST,
        "What losing a ham costs in missed spams, such as 9; or by class, as in ham=9,news=2.",
        placeholder="COSTS",
    )
    act_after: int = option(
        integer(0),
        "Mails that a label and its rival each need before a verdict may move or refuse mail.",
        default=100,
        placeholder="MAILS",
    )

    def decision(self) -> "Decision":
        from stream_nb.model.decision import Decision

        return replace(Decision.parse(self.unsure, self.cost), act_after=self.act_after)


@dataclass(frozen=True, kw_only=True)
class RunOptions(RecordOptions, ModelOptions, DecisionOptions, KafkaOptions):
    """The options of `stream-nb run`, and the keywords of `Stage`."""

    state_dir: Path = option(
        DIRECTORY, "This worker's own directory. If it is lost, it is rebuilt from Kafka.", required=True
    )
    from_: "From" = option(
        START,
        "Where a new stage starts in its input. TIME is like 7d or 2025-03-01T09:30, in UTC unless it has a zone.",
        default="earliest",
    )
    partitions: int | None = option(integer(1, 1000), "Partitions of new topics.  [default: 4]")
    replication_factor: int | None = option(integer(1), "Of new topics.  [default: the cluster's]")
    window: float = option(
        DURATION,
        "How long a message waits for its label, and a label for its message. 0 keeps none.",
        default="7d",
    )
    route: bool = option(FLAG, "Copy each input to NAME.route.LABEL, or to NAME.unsure.", default=False)
    snapshot_every: int = option(
        integer(1), "Labels learned between snapshots.", default=10_000, placeholder="LABELS"
    )
    keep: float = option(DURATION, "How far a rollback can go.", default="3d")
    ignore_header: tuple[str, ...] = option(
        HEADER_NAME,
        "Leave this header of a mail unread, or with a closing * all that start so. Repeatable.",
        repeatable=True,
    )
    explain: int = option(
        integer(0, 1000),
        "Add the N strongest features to each prediction. They quote the message.",
        default=0,
        placeholder="N",
    )
    positive: str | None = option(
        TEXT,
        "The class whose precision and recall by threshold the metrics give.  [default: spam, or the rarest]",
        placeholder="LABEL",
    )
    health_port: int | None = option(
        integer(0, 65535),
        "Serve this worker's /live and /ready here. 0 picks a free port.",
        placeholder="PORT",
    )
    health_bind: str = option(
        TEXT,
        "The address for --health-port. The routes need no login.",
        default="127.0.0.1",
        placeholder="ADDRESS",
    )

    def worker_options(self, features: Callable[[Any], Mapping[str, Any]] | None = None) -> "WorkerOptions":
        from stream_nb.kafka.worker.leader import SnapshotPolicy
        from stream_nb.kafka.worker.worker import WorkerOptions

        score = replace(
            self.score_options(),
            decision=self.decision(),
            explain=self.explain,
            route=self.route,
            window=self.window,
            extractor=features,
            ignored_headers=self.ignore_header,
        )
        return WorkerOptions(
            state_dir=self.state_dir,
            model=self.model_settings(),
            score=score,
            snapshots=SnapshotPolicy(self.snapshot_every, self.keep),
            partitions=self.partitions,
            replication=self.replication_factor,
            from_=self.from_,
            positive=self.positive,
            health=None if self.health_port is None else (self.health_bind, self.health_port),
        )
