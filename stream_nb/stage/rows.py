"""Decides what a change to a database row teaches.

The window keeps each row with the features under which its label was learned, because only those can take the
label out again. So an edit that leaves the label alone changes nothing here.
"""

from msgspec.structs import replace

from stream_nb.records.inputs import By
from stream_nb.stage.events import RowChange, StoredMessage
from stream_nb.stage.learn_log import LoggedLesson


def follow(
    change: RowChange, known: StoredMessage | None
) -> tuple[StoredMessage | None, LoggedLesson | None]:
    """The row as the window keeps it from now on, and the lesson if there is one.

    `known` is the row as the window has kept it. Both results are None if nothing is known of its features.
    """
    earlier = known or change.before
    label_before = None if earlier is None else earlier.row_label
    is_news = known is None or change.label != label_before
    kept = _features_to_keep(change, earlier, is_news)
    if kept is None:
        return None, None
    scored = change.after if change.after is not None and change.after.served is not None else earlier or kept
    kept = replace(scored, features=kept.features, row_label=change.label)
    if change.label is not None:
        teaches = is_news or change.in_snapshot  # A new snapshot brings back what a rollback took out.
    else:
        teaches = label_before is not None or (change.withdraws and (is_news or change.after is None))
    if not teaches:
        return kept, None
    # A label that the table only repeats must not overrule one that a person has given elsewhere.
    by: By = "person" if is_news or change.label is None else "machine"
    lesson = LoggedLesson.of(kept, change.label, by, change.source, None)
    if earlier is not None and earlier.features != kept.features:
        lesson.replaces = earlier.features
    return kept, lesson


def _features_to_keep(
    change: RowChange, earlier: StoredMessage | None, is_news: bool
) -> StoredMessage | None:
    after = change.after
    if earlier is None or after is None:
        return after or earlier
    is_learned_anew = is_news and change.label is not None
    appears_unlabelled = after.served is not None and change.label is None and earlier.row_label is None
    return after if (is_learned_anew or appears_unlabelled) and not change.partial else earlier
