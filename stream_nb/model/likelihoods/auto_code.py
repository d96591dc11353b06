"""Whole numbers that a program calls categories, under the auto preset."""

from stream_nb.model.likelihoods.auto_text import AutoText, Text
from stream_nb.model.values import as_category, as_number, is_number


class AutoCode(AutoText, kw_only=True):
    """Counts each as a category and as a number, since the column may as well hold ages as postcodes.

    Each part is believed as far as it foretells the class, so the one that does not fit does little harm.
    """

    kind = "auto-code"

    def parse(self, value: object) -> Text:
        if is_number(value):
            return Text({as_category(value): 1.0}, {}, as_number(value))
        return super().parse(value)

    def _has_numbers(self) -> bool:
        return True

    def _repeats(self) -> bool:
        return True

    def _respelled(self, value: Text) -> Text:
        return value
