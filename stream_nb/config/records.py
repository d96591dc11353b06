"""The options of a worker that say how its records are read and written."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stream_nb.config.kinds import FLAG, TEXT, Kind, one_of, one_text
from stream_nb.config.option import option
from stream_nb.config.registry import RegistryOptions
from stream_nb.errors import SettingsError

if TYPE_CHECKING:
    from stream_nb.records.layout import Layout, Skip
    from stream_nb.stage.options import ScoreOptions


def _skip(value: Any) -> "Skip":
    from stream_nb.records.layout import Skip

    return Skip.parse(one_text(value))


def _label_pair(value: Any) -> tuple[str, str]:
    """VALUE=CLASS, or an item of a mapping."""
    if isinstance(value, tuple) and len(value) == 2:
        written, meant = (str(part).lower() if isinstance(part, bool) else part for part in value)
        return one_text(written), "" if meant is None else one_text(meant)
    written, _, meant = (part.strip() for part in one_text(value).partition("="))
    if not written or "=" not in one_text(value) or "=" in meant:
        raise SettingsError("it takes one VALUE=CLASS, such as CHARGEBACK=fraud; repeat the option for more")
    return written, meant


_FILTER = Kind("FIELD=VALUE", _skip)
_LABEL_PAIR = Kind("VALUE=CLASS", _label_pair)


def _json_field(default: str, help: str) -> Any:
    return option(TEXT, help, default=default, placeholder="FIELD")


@dataclass(frozen=True, kw_only=True)
class RecordOptions(RegistryOptions):
    id_field: str | None = option(
        TEXT,
        "The JSON field with the id. A dot leads into a nested object.  [default: id, or a row's primary key]",
        placeholder="FIELD",
    )
    label_field: str = _json_field("label", "The JSON field with the label.")
    subject_field: str = _json_field("subject", "The JSON field with a mail's subject.")
    user_field: str | None = option(
        TEXT,
        "The JSON field with a message's user, or a list of them.  [default: user, in the standard shapes]",
        placeholder="FIELD",
    )
    features_field: str = _json_field(
        "features", "The JSON field with a record's features; . for the whole record."
    )
    text_field: tuple[str, ...] = option(
        TEXT,
        "A JSON field with a mail's text. Repeat it for several.",
        default=["text"],
        placeholder="FIELD",
        repeatable=True,
    )
    changes: str | None = option(
        one_of("debezium"), "The input is change events: a row is one message for its whole life."
    )
    skip: tuple["Skip", ...] = option(
        _FILTER, "Pass over inputs where FIELD=A,B,... or FIELD!=A,B,... Repeatable.", repeatable=True
    )
    labels_id_field: str = _json_field("id", "On the labels topic: the JSON field with the message's id.")
    labels_label_field: str = _json_field("label", "On the labels topic: the JSON field with the label.")
    labels_user_field: str | None = option(
        TEXT, "On the labels topic: the JSON field with the label's user.", placeholder="FIELD"
    )
    labels_skip: tuple["Skip", ...] = option(_FILTER, "Like --skip, for the labels topic.", repeatable=True)
    label_map: tuple[tuple[str, str], ...] = option(
        _LABEL_PAIR, "Read this label as that class, or with VALUE= as no label. Repeatable.", repeatable=True
    )
    enrich: bool = option(FLAG, "Copy each input to NAME.enriched, with the verdict in it.", default=False)
    output_format: str = option(
        one_of("json", "avro"), "Of predictions and label results. Avro needs the registry.", default="json"
    )
    no_learn: bool = option(FLAG, "Keep the model as it is. Labels still measure it.", default=False)

    def score_options(self) -> "ScoreOptions":
        from stream_nb.records.layout import Layout
        from stream_nb.stage.options import ScoreOptions

        if self.output_format == "avro" and self.schema_registry is None:
            raise SettingsError("--output-format avro needs --schema-registry")
        labels_layout = Layout(
            id=self.labels_id_field,
            label=self.labels_label_field,
            user=self.labels_user_field,
            skip=self.labels_skip,
            label_map=self.label_map,
        )
        return ScoreOptions(
            layout=self._layout(),
            labels_layout=labels_layout,
            registry=self.registry(),
            enrich=self.enrich,
            avro=self.output_format == "avro",
            frozen=self.no_learn,
        )

    def _layout(self) -> "Layout":
        from stream_nb.records.layout import Layout

        layout = Layout(
            id="id" if self.id_field is None else self.id_field,
            label=self.label_field,
            features=self.features_field,
            subject=self.subject_field,
            text=self.text_field,
            user=self.user_field,
            skip=self.skip,
            label_map=self.label_map,
        )
        return layout if self.changes is None else layout.of_changes(id_is_key=self.id_field is None)
