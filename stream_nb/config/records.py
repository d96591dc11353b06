"""The options of a worker that say how its records are read and written."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stream_nb.config.kinds import TEXT
from stream_nb.config.option import option

if TYPE_CHECKING:
    from stream_nb.stage.score import ScoreOptions


def _json_field(default: str, help: str) -> Any:
    return option(TEXT, help, default=default, placeholder="FIELD")


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    id_field: str = _json_field("id", "The JSON field with the id. A dot leads into a nested object.")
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

    def score_options(self) -> "ScoreOptions":
        from stream_nb.records.layout import Layout
        from stream_nb.stage.score import ScoreOptions

        layout = Layout(
            id=self.id_field,
            label=self.label_field,
            features=self.features_field,
            subject=self.subject_field,
            text=self.text_field,
            user=self.user_field,
        )
        return ScoreOptions(layout=layout)
