"""A learned dictionary, to and from the arrays of a result store."""

from typing import Any

import numpy as np
import zarr

from daskamp.channels import GaussianNoise
from daskamp.errors import InputError
from daskamp.priors import BernoulliGaussian, Gaussian, GaussianMixture, Prior
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.learning import Fit
from daskamp.storage.results import put, read

_PRIORS: dict[str, Any] = {
    kind.__name__: kind for kind in (BernoulliGaussian, Gaussian, GaussianMixture)
}


def describe(fit: Fit) -> dict[str, Any]:
    """The attributes of the store."""
    prior: Any = fit.dictionary.prior
    if type(prior) not in _PRIORS.values():
        raise InputError(
            f"A store holds no code, so it cannot hold the prior {type(prior).__name__}. "
            "Pickle the model instead."
        )
    return {
        "method": fit.method,
        "stop_reason": fit.stop_reason,
        "n_samples": fit.samples,
        "noise_var": fit.dictionary.channel.noise_var,
        "noise_learned": fit.dictionary.channel.learns("var"),
        "prior": {
            "kind": type(prior).__name__,
            "per_atom": prior.per_atom,
            "learned": sorted(prior.learned),
        },
    }


def write_fit(group: zarr.Group, fit: Fit) -> None:
    put(group, "components", fit.dictionary.atoms, ("atom", "feature"))
    put(group, "components_var", fit.var[:-1], ("atom", "feature"))
    put(group, "mean", fit.dictionary.offset, ("feature",))
    put(group, "mean_var", fit.var[-1], ("feature",))
    parameters = group.create_group("prior")
    for name in fit.dictionary.prior.parameters:
        values = np.asarray(getattr(fit.dictionary.prior, name))
        dimensions = tuple(f"{name}_{axis}" for axis in range(values.ndim))
        put(parameters, name, values.astype(np.result_type(values, np.float64)), dimensions)


def read_fit(group: zarr.Group) -> Fit:
    attrs: Any = group.attrs
    kind = _PRIORS[attrs["prior"]["kind"]]
    prior: Prior = kind(
        **{name: read(group, f"prior/{name}") for name in kind.parameters},
        per_atom=attrs["prior"]["per_atom"],
        learned=frozenset(attrs["prior"]["learned"]),
    )
    channel = GaussianNoise(attrs["noise_var"], learned=frozenset(["var"] * attrs["noise_learned"]))
    dictionary = Dictionary(read(group, "components"), read(group, "mean"), prior, channel)
    var = np.vstack([read(group, "components_var"), read(group, "mean_var")])
    return Fit(attrs["method"], dictionary, var, attrs["n_samples"], attrs["stop_reason"])


def write_history(group: zarr.Group, history: list[Any]) -> None:
    group.create_group("history", attributes={"sweeps": history})


def read_history(group: zarr.Group) -> list[Any]:
    if "history" not in group:
        raise InputError(f"{group.store_path}: history is missing.")
    sweeps: Any = group["history"].attrs["sweeps"]
    return list(sweeps)
