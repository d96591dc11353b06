"""One value out of a set, with the Laplace correction."""

from stream_nb.errors import InputError
from stream_nb.model.likelihoods.multinomial import Multinomial
from stream_nb.model.limits import MAX_CATEGORIES
from stream_nb.model.values import Bag, as_category


class Categorical(Multinomial):
    """A multinomial of a single draw."""

    kind = "categorical"
    capacity = MAX_CATEGORIES
    separator = "="

    def parse(self, value: object) -> Bag:
        category, known = as_category(value), self.vocabulary.of
        if len(known) >= self.capacity and category not in known:
            raise InputError(f"has more than {self.capacity:,} categories; ignore it in the schema", "limit")
        return {category: 1.0}
