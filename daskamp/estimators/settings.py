"""Refuse settings that cannot work, before any work is done."""

from numbers import Integral
from typing import Any

from daskamp.channels import GaussianNoise
from daskamp.errors import InputError
from daskamp.priors import Prior
from daskamp.solvers.learning import CODERS
from daskamp.storage.samples import Samples

# Each task holds Φ and several sums of its size, and the search holds matrices of atoms by atoms.
MOST_ATOMS, MOST_ENTRIES = 2**14, 2**26


def whole_number(name: str, value: Any, least: int, optional: bool = False) -> None:
    if optional and value is None:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")


def training_samples(model: Any, data: Any) -> Samples:
    """The data, opened, once they and the model's settings are known to suit each other."""
    _check_settings(model)
    samples = Samples.open(data, model.sample_axis)
    _check_sizes(model, samples)
    return samples


def _check_settings(model: Any) -> None:
    whole_number("n_components", model.n_components, 1)
    whole_number("max_iter", model.max_iter, 1, optional=True)
    whole_number("random_state", model.random_state, 0, optional=True)
    if model.method not in ("auto", *CODERS):
        raise InputError(f"method must be one of {['auto', *CODERS]}, not {model.method!r}.")
    if model.sample_axis not in (0, 1):
        raise InputError(f"sample_axis must be 0 or 1, not {model.sample_axis!r}.")
    if not isinstance(model.prior, Prior | None):
        raise InputError(f"prior must be an instance of daskamp.priors.Prior, not {model.prior!r}.")
    if not isinstance(model.channel, GaussianNoise | None):
        raise InputError(
            f"channel must be a daskamp.channels.GaussianNoise, not {model.channel!r}."
        )
    if model.prior and model.method != "auto" and not CODERS[model.method].supports(model.prior):
        raise InputError(
            f"method={model.method!r} does not support the prior {type(model.prior).__name__}. "
            "Use BernoulliGaussian, or method='streamed'."
        )


def _check_sizes(model: Any, samples: Samples) -> None:
    atoms, (length, features) = model.n_components, samples.shape
    if features < 2:
        raise InputError("A sample needs at least 2 features, and these have 1. Check sample_axis.")
    if atoms > MOST_ATOMS or atoms * features > MOST_ENTRIES:
        raise InputError(
            f"n_components={atoms} with {features} features is past the limit of {MOST_ATOMS} "
            f"atoms and {MOST_ENTRIES} entries in the dictionary."
            + " If the samples lie along the other axis, set sample_axis."
            * (features > length)
        )
    if model.prior:
        model.prior.check(atoms, samples.dtype)
