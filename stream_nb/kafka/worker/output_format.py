"""Turns predictions and label results into Avro, if the worker is to publish them so."""

from stream_nb.kafka.topics import Topics
from stream_nb.records.outputs import PredictionRecord, ResultRecord
from stream_nb.records.wire import Outgoing
from stream_nb.stage.options import ScoreOptions


class OutputFormat:
    def __init__(self, topics: Topics, options: ScoreOptions) -> None:
        self._registry = options.registry if options.avro else None
        self._kinds: dict[str, type] = {
            topics.predictions: PredictionRecord,
            topics.label_results: ResultRecord,
        }

    def register(self) -> None:
        """Raises RegistryAway. Once this has succeeded, `apply` needs no registry, so no commit waits for one."""
        if self._registry is not None:
            for topic, kind in self._kinds.items():
                self._registry.register_output(topic, kind)

    def apply(self, records: list[Outgoing]) -> list[Outgoing]:
        registry, kinds = self._registry, self._kinds
        if registry is None:
            return records
        return [
            registry.to_avro(each, kinds[each.topic]) if each.topic in kinds else each for each in records
        ]
