"""Refuse settings that cannot work, before any work is done."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import Channel, GaussianNoise
from daskamp.errors import InputError
from daskamp.priors import BernoulliGaussian, Prior
from daskamp.solvers.effects import EffectsCoder
from daskamp.solvers.problem import Problem
from daskamp.storage.samples import Samples

# Each task holds a few numbers for every atom and every feature.
_MOST_ATOMS, _MOST_FEATURES, _MOST_ENTRIES = 2**18, 2**24, 2**36


def whole_number(name: str, value: Any, least: int, optional: bool = False) -> None:
    if optional and value is None:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) or getattr(value, "ndim", None) == 0


def variances(name: str, given: Any) -> Array:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or not np.all(np.isfinite(values) & (values >= 0)):
        raise InputError(f"{name} must be finite and not negative, but it is {values}.")
    return values


def one_of(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {list(choices)}, not {value!r}.")


def require_prior(name: str, prior: Any) -> None:
    if not isinstance(prior, Prior | None):
        raise InputError(f"{name} must be an instance of daskamp.priors.Prior, not {prior!r}.")


def check_beliefs(prior: Any, channel: Any) -> None:
    require_prior("prior", prior)
    if not isinstance(channel, Channel | None):
        raise InputError(
            f"channel must be an instance of daskamp.channels.Channel, not {channel!r}."
        )


def check_shared_settings(model: Any, methods: tuple[str, ...]) -> None:
    whole_number("max_iter", model.max_iter, 1, optional=True)
    whole_number("random_state", model.random_state, 0, optional=True)
    one_of("method", model.method, ("auto", *methods))
    check_beliefs(model.prior, model.channel)
    if model.method in ("streamed", "effects") and not isinstance(
        model.channel, GaussianNoise | None
    ):
        raise InputError(
            f"method={model.method!r} needs the channel GaussianNoise. Use method='stateful'."
        )
    if model.prior and model.method == "effects" and not EffectsCoder.supports(model.prior):
        raise InputError(
            f"method='effects' does not support the prior {type(model.prior).__name__}. "
            "Use BernoulliGaussian or NonNegative, or method='streamed'."
        )


def problem_of(model: Any, samples: Samples, atoms: int, **more: Any) -> Problem:
    """What the solver is asked, once the data and the settings are known to suit each other."""
    length, features = samples.shape
    if features < 2:
        raise InputError("A sample needs at least 2 features, but n_features=1. Check sample_axis.")
    if atoms > _MOST_ATOMS or features > _MOST_FEATURES or atoms * features > _MOST_ENTRIES:
        raise InputError(
            f"{atoms} atoms of {features} features are past the limit of {_MOST_ATOMS} atoms, "
            f"{_MOST_FEATURES} features and {_MOST_ENTRIES} entries."
            + " If the samples lie along the other axis, set sample_axis."
            * (features > length)
        )
    prior = (model.prior or BernoulliGaussian(mean=0.0, per_atom=True)).as_given()
    prior.check(atoms, samples.dtype)
    channel, seed = (model.channel or GaussianNoise()).as_given(), model.random_state
    prior = prior.suited(features / atoms, samples.dtype)
    channel.check(features)
    seed = int(np.random.default_rng().integers(2**62) if seed is None else seed)
    return Problem(samples.shape, samples.dtype, atoms, prior, channel, seed, **more)


def plain_settings(model: Any, names: tuple[str, ...]) -> dict[str, Any]:
    values = {
        name: getattr(model, name)
        for name in (*names, "method", "max_iter", "sample_axis", "random_state")
    }
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in values.items()
    }
