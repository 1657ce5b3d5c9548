"""What a completion says of its factors, and how it meets a bounded set of entries."""

from typing import Any

import numpy as np

from daskamp.arrays import Array, energy, squared
from daskamp.channels import Outliers
from daskamp.estimators import rating
from daskamp.storage.observations import Observations

_MOST_ENTRIES = 2**16


class Factors:
    def __init__(self, model: Any) -> None:
        rows, columns = model.row_factors_, model.column_factors_
        row_power, column_power = squared(rows).mean(0), squared(columns).mean(0)
        self.power = row_power * column_power  # the variance that each factor gives an entry
        offsets = np.var(model.row_offsets_) + np.var(model.column_offsets_)
        self.signal = float(self.power.sum() + offsets)
        self.noise_share = model.noise_var_ / (model.noise_var_ + self.signal)
        # What each one's uncertainty adds to a prediction, as a share of the signal's size.
        self.row_error = self._error(model.row_factors_var_ @ column_power + model.row_offsets_var_)
        self.column_error = self._error(
            model.column_factors_var_ @ row_power + model.column_offsets_var_
        )
        self.leading_columns = np.argsort(-energy(columns, 1), kind="stable")

    def _error(self, var: Array) -> Array:
        return np.sqrt(var / max(self.signal, 1e-300))


class EntryResiduals:
    """A table has no rows to jump to, so it is read once and a random part of it is kept."""

    def __init__(self, model: Any, data: Observations) -> None:
        rng, self.length = np.random.default_rng(0), 0
        kept: list[Array] = []
        for piece in rating.labelled(model._fitted(), data):
            parts = [*piece, rng.random(len(piece[0]))]
            if kept:
                parts = [np.concatenate(pair) for pair in zip(kept, parts, strict=True)]
            chosen = np.argsort(parts[-1])[:_MOST_ENTRIES]
            kept, self.length = [part[chosen] for part in parts], self.length + len(piece[0])
        rows, columns, values, _ = kept
        mean, var = model.posterior(rows, columns)
        self.unknown = float(
            1 - np.mean(_known(rows, model.row_ids_) & _known(columns, model.column_ids_))
        )
        self.values, self.comparable = (values - mean) / np.sqrt(var), True
        self.error = float(np.sqrt(squared(values - mean).mean()))
        self.blind_error = float(np.sqrt(squared(values - model.mean_).mean()))
        self.robust = isinstance(model.channel_, Outliers)


def _known(ids: Array, known: Array) -> Array:
    members = set(known.tolist())
    return np.array([one in members for one in ids.tolist()])
