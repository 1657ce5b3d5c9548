"""A finished completion, and its members in a result store."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.solvers.completion.factors import Factors, Side
from daskamp.solvers.completion.population import Population
from daskamp.storage.beliefs import describe_channel, read_channel
from daskamp.storage.folders import Folder
from daskamp.storage.ids import Ids
from daskamp.storage.results import Result, put, put_group


@dataclass(frozen=True)
class Completion:
    factors: Factors
    row_ids: Ids
    column_ids: Ids
    seen: Array  # the column of every entry, row after row
    method: str
    stop_reason: str
    history: list[Any]


def write(folder: Folder, found: Completion, settings: dict[str, Any]) -> dict[str, Any]:
    """Writes the members, and returns the attributes."""
    factors = found.factors
    put_group(folder / "prior")
    put_group(folder / "history", sweeps=found.history)
    for side, ids in (factors.rows, found.row_ids), (factors.columns, found.column_ids):
        name, prior = ids.side, side.prior
        put(folder / name, ids.values, (name,))
        put(folder / f"{name}_noise", side.noise, (name,))
        put(folder / f"{name}_counts", side.counts, (name,))
        for suffix, latent in ("", side.mean), ("_var", side.var):
            put(folder / f"{name}_offsets{suffix}", latent[:, 0], (name,))
            put(folder / f"{name}_factors{suffix}", latent[:, 1:], (name, "factor"))
        put(folder / f"prior/{name}_slopes", prior.slopes, ("trait", "latent"))
        put(folder / f"prior/{name}_cov", prior.cov, ("latent", "latent_2"))
        put(folder / f"prior/{name}_log_counts", np.array(prior.log_counts), ("statistic",))
    put(folder / "mean", np.array(factors.centre), ())
    put(folder / "seen", found.seen, ("entry",))
    return {
        "estimator": "MatrixCompletion",
        "method": found.method,
        "stop_reason": found.stop_reason,
        "n_samples": len(found.seen),
        "settings": settings,
        **describe_channel(factors.channel),
    }


def read(result: Result) -> Completion:
    def member(name: str) -> Array:
        return np.asarray(result.read(name))

    def side(name: str) -> Side:
        mean, var = (
            np.column_stack([member(f"{name}_{part}{suffix}") for part in ("offsets", "factors")])
            for suffix in ("", "_var")
        )
        slopes, cov, logs = (member(f"prior/{name}_{x}") for x in ("slopes", "cov", "log_counts"))
        prior = Population(slopes, cov, tuple(logs.tolist()))
        return Side(mean, var, member(f"{name}_noise"), member(f"{name}_counts"), prior)

    def ids(name: str) -> Ids:
        values = member(name)
        return Ids(values if values.dtype.kind == "i" else values.astype(object), name)

    return Completion(
        Factors(side("row"), side("column"), member("mean")[()], read_channel(result)),
        ids("row"),
        ids("column"),
        member("seen"),
        result.attrs["method"],
        result.attrs["stop_reason"],
        result.history,
    )
