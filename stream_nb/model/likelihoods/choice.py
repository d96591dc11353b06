"""Which likelihood a feature gets. A new likelihood is one file and one entry in `KINDS`."""

from typing import Any

from stream_nb.model.likelihoods.base import Likelihood
from stream_nb.model.likelihoods.bernoulli import Bernoulli
from stream_nb.model.likelihoods.categorical import Categorical
from stream_nb.model.likelihoods.complement import Complement
from stream_nb.model.likelihoods.gaussian import Gaussian
from stream_nb.model.likelihoods.multinomial import Multinomial
from stream_nb.model.settings import Settings

AnyLikelihood = Likelihood[Any, Any]

_ALL: list[type[AnyLikelihood]] = [Gaussian, Categorical, Multinomial, Bernoulli, Complement]
KINDS = {likelihood.kind: likelihood for likelihood in _ALL}


def choose(settings: Settings, name: str, value: object) -> AnyLikelihood:
    """An empty likelihood for a new feature: the schema's, or else one that suits its first value."""
    rule = settings.rule(name)
    kind = KINDS[rule] if isinstance(rule, str) else _suiting(value)
    return kind(alpha=settings.alpha, river=settings.preset == "river")


def _suiting(value: object) -> type[AnyLikelihood]:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Gaussian
    return Multinomial if isinstance(value, list | tuple) else Categorical
