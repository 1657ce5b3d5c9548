"""Refuse settings that cannot work, before any work is done."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import Channel
from daskamp.errors import InputError
from daskamp.priors import Prior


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


def check_run(model: Any, methods: Iterable[str]) -> None:
    whole_number("max_iter", model.max_iter, 1, optional=True)
    whole_number("random_state", model.random_state, 0, optional=True)
    one_of("method", model.method, ("auto", *methods))


def seed_of(model: Any) -> int:
    given = model.random_state
    return int(np.random.default_rng().integers(2**62) if given is None else given)


def plain_settings(model: Any, *names: str) -> dict[str, Any]:
    """These and the settings that every estimator has, for JSON."""
    values = {name: getattr(model, name) for name in (*names, "method", "max_iter", "random_state")}
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in values.items()
    }
