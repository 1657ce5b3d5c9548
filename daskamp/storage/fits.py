"""A fit, to and from the members and attributes of a result store."""

from typing import Any

import numpy as np

from daskamp.solvers.problem import Fit
from daskamp.storage import beliefs
from daskamp.storage.folders import Folder
from daskamp.storage.results import Result, put, put_group

ATOM_AXES, CODE_AXES = ("atom", "feature"), ("sample", "atom")
_VECTORS = {
    "mean": "offset",
    "mean_var": "offset_var",
    **{name: name for name in ("gains", "gains_var", "anchored")},
}
_COEFFICIENTS = ("coefficients", "coefficients_var")


def describe(fit: Fit) -> dict[str, Any]:
    """The attributes of the store."""
    return {
        "method": fit.method,
        "stop_reason": fit.stop_reason,
        "n_samples": fit.samples,
        "blur": fit.blur,
        "dead_features": fit.dead,
        "mismatch": fit.mismatch,
        **beliefs.describe(fit.prior, fit.channel),
    }


def write_small_members(folder: Folder, fit: Fit, history: list[Any]) -> None:
    for name, field in _VECTORS.items():
        if (values := getattr(fit, field)) is not None:
            axis = "atom" if name == "anchored" else "feature"
            put(folder / name, values.astype(np.result_type(values, np.float32)), (axis,))
    for name in _COEFFICIENTS if fit.coefficients is not None else ():
        put(folder / name, getattr(fit, name), ("atom", "base_atom"))
    beliefs.write_prior(folder, fit.prior)
    put_group(folder / "history", sweeps=history)


def read_fit(result: Result) -> Fit:
    attrs, (prior, channel) = result.attrs, beliefs.read_beliefs(result)
    for name in filter(result.__contains__, ("codes", "codes_var")):
        result.whole(name)
    return Fit(
        method=attrs["method"],
        stop_reason=attrs["stop_reason"],
        samples=attrs["n_samples"],
        atoms=result.read("components"),
        atoms_var=result.read("components_var"),
        prior=prior,
        channel=channel,
        blur=attrs.get("blur", 0.0),
        dead=attrs.get("dead_features", []),
        mismatch=attrs.get("mismatch"),
        **{field: result.read(name) for name, field in _VECTORS.items() if name in result},
        **{name: result.read(name) for name in _COEFFICIENTS if name in result},
    )
