"""How a worker reads, scores and publishes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stream_nb.classifier.examples import Extractor
from stream_nb.errors import SettingsError
from stream_nb.model.decision import Decision
from stream_nb.records.layout import Layout
from stream_nb.records.registry.registry import Registry

_KAFKA_DEFAULT_BYTES = 1 << 20
RECORD_OVERHEAD = 1 << 10


@dataclass(frozen=True)
class ScoreOptions:
    """What may differ from one run to the next, because the model does not depend on it."""

    layout: Layout = field(default_factory=Layout)
    decision: Decision = field(default_factory=Decision)
    explain: int = 0
    route: bool = False
    window: float = 7 * 86400
    """Seconds for which a message waits for its label, and a label for its message."""
    extractor: Extractor | None = None
    ignored_headers: tuple[str, ...] = ()
    labels_layout: Layout = field(default_factory=Layout)
    registry: Registry | None = None
    enrich: bool = False
    avro: bool = False
    """Whether predictions and label results are published as Avro."""
    frozen: bool = False
    """Whether labels only score the predictions, and teach nothing."""
    record_bytes: Mapping[str, int] = field(default_factory=dict)
    """The largest record that each topic takes. One that it refused would stop the stream."""

    def __post_init__(self) -> None:
        if self.layout.changes and not self.window:
            raise SettingsError("--changes needs a --window, in which the stage remembers each row")

    def switches(self) -> list[str]:
        """The flags that are on, of those which all workers of a stage must share."""
        flags = {
            "--changes": self.layout.changes,
            "--enrich": self.enrich,
            "--no-learn": self.frozen,
            "--output-format avro": self.avro,
            "--route": self.route,
        }
        return [flag for flag, is_on in flags.items() if is_on]

    def largest(self, topic: str) -> int:
        return self.record_bytes.get(topic, _KAFKA_DEFAULT_BYTES) - RECORD_OVERHEAD
