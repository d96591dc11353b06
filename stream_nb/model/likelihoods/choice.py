"""Which likelihood a feature gets. A new one is a file, an entry here, and its name in `schema.RULES`."""

from typing import Any

from stream_nb.model.likelihoods.auto_number import AutoNumber
from stream_nb.model.likelihoods.auto_text import AutoText
from stream_nb.model.likelihoods.base import Likelihood
from stream_nb.model.likelihoods.bernoulli import Bernoulli
from stream_nb.model.likelihoods.binned import Binned
from stream_nb.model.likelihoods.categorical import Categorical
from stream_nb.model.likelihoods.complement import Complement
from stream_nb.model.likelihoods.gaussian import Gaussian
from stream_nb.model.likelihoods.lognormal import LogNormal
from stream_nb.model.likelihoods.multinomial import Multinomial
from stream_nb.model.likelihoods.poisson import Poisson
from stream_nb.model.settings import Settings
from stream_nb.model.values import is_number

AnyLikelihood = Likelihood[Any, Any]

_ALL: list[type[AnyLikelihood]] = [
    AutoNumber,
    AutoText,
    Bernoulli,
    Binned,
    Categorical,
    Complement,
    Gaussian,
    LogNormal,
    Multinomial,
    Poisson,
]
KINDS = {likelihood.kind: likelihood for likelihood in _ALL}


def choose(settings: Settings, name: str, value: object) -> type[AnyLikelihood]:
    """The schema's likelihood for a new feature, or else the preset's for its first value."""
    if rule := settings.rule(name):
        return KINDS[rule] if isinstance(rule, str) else Binned
    adaptive = settings.traits.adaptive_likelihoods
    if is_number(value):
        return AutoNumber if adaptive else Gaussian
    if adaptive:
        return AutoText
    return Multinomial if isinstance(value, list | tuple) else Categorical


def make(kind: type[AnyLikelihood], settings: Settings, name: str) -> AnyLikelihood:
    """A likelihood without any classes."""
    if isinstance(edges := settings.rule(name), tuple):
        return Binned(alpha=settings.alpha, edges=list(edges), fixed=True)
    return kind(alpha=settings.alpha, river=settings.traits.follows_river)
