"""A fit, to and from the members and attributes of a result store."""

from typing import Any

import numpy as np
import zarr

from daskamp.channels import GaussianNoise
from daskamp.errors import InputError
from daskamp.priors import BernoulliGaussian, Gaussian, GaussianMixture, Prior
from daskamp.solvers.problem import Fit
from daskamp.storage.folders import Folder
from daskamp.storage.results import Result, put

ATOM_AXES, CODE_AXES = ("atom", "feature"), ("sample", "atom")
_PRIORS: dict[str, Any] = {
    kind.__name__: kind for kind in (BernoulliGaussian, Gaussian, GaussianMixture)
}
_VECTORS = {"mean": "offset", "mean_var": "offset_var", "gains": "gains", "gains_var": "gains_var"}


def require_storable(prior: Prior) -> None:
    if type(prior) not in _PRIORS.values():
        raise InputError(
            f"A store holds no code, so it cannot hold the prior {type(prior).__name__}. "
            "Use fit, and pickle the model instead."
        )


def describe(fit: Fit) -> dict[str, Any]:
    """The attributes of the store."""
    prior: Any = fit.prior
    return {
        "method": fit.method,
        "stop_reason": fit.stop_reason,
        "n_samples": fit.samples,
        "noise_var": fit.channel.noise_var,
        "noise_learned": fit.channel.learns("var"),
        "blur": fit.blur,
        "mismatch": fit.mismatch,
        "prior": {
            "kind": type(prior).__name__,
            "per_atom": prior.per_atom,
            "learned": sorted(prior.learned),
        },
    }


def write_small_members(folder: Folder, fit: Fit, history: list[Any]) -> None:
    for name, field in _VECTORS.items():
        if (values := getattr(fit, field)) is not None:
            put(folder / name, values, ("feature",))
    for name, attributes in ("prior", {}), ("history", {"sweeps": history}):
        (folder / name).remove()
        zarr.create_group((folder / name).store, zarr_format=3, attributes=attributes)
    for name in fit.prior.parameters:
        values = np.asarray(getattr(fit.prior, name))
        dimensions = tuple(f"{name}_{axis}" for axis in range(values.ndim))
        put(folder / "prior" / name, values.astype(np.result_type(values, np.float64)), dimensions)


def read_fit(result: Result) -> Fit:
    attrs = result.attrs
    for name in filter(result.__contains__, ("codes", "codes_var")):
        result.whole(name)
    kind = _PRIORS[attrs["prior"]["kind"]]
    prior: Prior = kind(
        **{name: result.read(f"prior/{name}") for name in kind.parameters},
        per_atom=attrs["prior"]["per_atom"],
        learned=frozenset(attrs["prior"]["learned"]),
    )
    return Fit(
        method=attrs["method"],
        stop_reason=attrs["stop_reason"],
        samples=attrs["n_samples"],
        atoms=result.read("components"),
        atoms_var=result.read("components_var"),
        prior=prior,
        channel=GaussianNoise(
            attrs["noise_var"], learned=frozenset(["var"] * attrs["noise_learned"])
        ),
        blur=attrs.get("blur", 0.0),
        mismatch=attrs.get("mismatch"),
        **{field: result.read(name) for name, field in _VECTORS.items() if name in result},
    )


def read_history(result: Result) -> list[Any]:
    if "history" not in result.group:
        raise InputError(f"{result.folder}: history is missing.")
    sweeps: Any = result.group["history"].attrs["sweeps"]
    return list(sweeps)
