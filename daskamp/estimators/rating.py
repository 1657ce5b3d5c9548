"""Questions to a finished completion, asked by id."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from daskamp.arrays import Array, Posterior, squared
from daskamp.channels import Outliers
from daskamp.errors import InputError
from daskamp.solvers.completion.entries import Entries
from daskamp.storage.completions import Completion
from daskamp.storage.ids import Ids
from daskamp.storage.observations import Observations

_MOST_ASKED = 2**29  # entries at once
_SCORED_AT_ONCE = 2**22


def _broadcast(*arrays: Array) -> tuple[int, ...]:
    shapes = [array.shape for array in arrays]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(
            f"The shapes {' and '.join(map(str, shapes))} do not match. Give one column for each "
            "row, or rows[:, None] for every pair."
        ) from None
    if prod(shape) > _MOST_ASKED:
        raise InputError(
            f"{shape} is past the limit of {_MOST_ASKED} entries. Ask for it in parts."
        )
    return shape


def at(found: Completion, rows: Any, columns: Any) -> tuple[Posterior, Array]:
    """The posterior without the noise, and the factor on the noise's variance."""
    i, j = found.row_ids.positions(rows), found.column_ids.positions(columns)
    shape = _broadcast(i, j)
    if i.shape == (i.size, 1) and j.shape in ((j.size,), (1, j.size)):
        (mean, var), level = found.factors.grid(i.ravel(), j.ravel())
    else:
        (mean, var), level = found.factors.pairs(*(x.ravel() for x in np.broadcast_arrays(i, j)))
    return Posterior(mean.reshape(shape)[()], var.reshape(shape)[()]), level.reshape(shape)[()]


def with_noise(found: Completion, clean: Posterior, level: Array) -> Posterior:
    """From what `at` gives, the posterior of a new observation."""
    return Posterior(clean.mean, clean.var + level * found.factors.channel.noise_var)


def outlier_probability(found: Completion, clean: Posterior, level: Array, values: Any) -> Array:
    """From what `at` gives."""
    if not isinstance(channel := found.factors.channel, Outliers):
        raise InputError("Only a model with channel=daskamp.channels.Outliers() has outliers.")
    _broadcast(clean.mean, values := np.asarray(values))
    return channel.probability(clean.mean / level**0.5, clean.var / level, values / level**0.5)


def best(found: Completion, rows: Array, count: int) -> pd.DataFrame:
    """For rows at these positions, the columns with the highest means that they have not seen."""
    factors, everything = found.factors, np.arange(len(found.column_ids))
    if np.iscomplexobj(factors.rows.mean):
        raise InputError("Complex values have no order, so there is nothing to recommend.")
    scores, ends = factors.means(rows, everything), np.cumsum(factors.rows.counts)
    for score, row in zip(scores, rows, strict=True):
        if row >= 0:
            score[found.seen[ends[row] - factors.rows.counts[row] : ends[row]]] = -np.inf
    count = min(count, len(everything))
    top = np.argpartition(-scores, count - 1, 1)[:, :count]
    top = np.take_along_axis(top, np.lexsort((top, -np.take_along_axis(scores, top, 1))), 1)
    unseen = np.take_along_axis(scores, top, 1) > -np.inf
    i, j = np.repeat(rows, unseen.sum(1)), top[unseen]
    mean, var = factors.pairs(i, j)[0]
    ids = {"row": found.row_ids.values[i], "column": found.column_ids.values[j]}
    return pd.DataFrame({**ids, "prediction": mean, "sd": var**0.5})


def best_for_all(found: Completion, count: int) -> Iterator[pd.DataFrame]:
    rows, step = np.arange(len(found.row_ids)), max(_SCORED_AT_ONCE // len(found.column_ids), 1)
    for start in range(0, len(rows), step):
        yield best(found, rows[start : start + step], count)


def labelled(found: Completion, data: Observations) -> Iterator[tuple[Array, Array, Array]]:
    """The row ids, column ids and values, a piece at a time, with ids of the model's kind."""
    for piece in data:
        rows = found.row_ids.like(piece.row_ids, data.from_text)
        columns = found.column_ids.like(piece.column_ids, data.from_text)
        yield rows[piece.rows], columns[piece.columns], piece.values


def predictions(found: Completion, pairs: Any) -> Iterator[pd.DataFrame]:
    for rows, columns, _ in labelled(found, pairs):
        clean, level = at(found, rows, columns)
        errors = {"sd": clean.var**0.5, "sd_with_noise": with_noise(found, clean, level).var ** 0.5}
        yield pd.DataFrame({"row": rows, "column": columns, "prediction": clean.mean, **errors})


def outliers(found: Completion, data: Observations) -> Iterator[pd.DataFrame]:
    for rows, columns, values in labelled(found, data):
        clean, level = at(found, rows, columns)
        yield pd.DataFrame({"row": rows, "column": columns, "value": values}).assign(
            prediction=clean.mean,
            probability=outlier_probability(found, clean, level, values),
        )


def mean_squared_error(found: Completion, data: Observations) -> float:
    total, count = 0.0, 0
    for rows, columns, values in labelled(found, data):
        total += squared(values - at(found, rows, columns)[0].mean).sum(dtype=float)
        count += len(values)
    return float(total / count)


def with_new_rows(found: Completion, data: Observations) -> Completion:
    """Entries in columns that the model does not know say nothing, and are left out."""
    rows, columns, values = map(np.concatenate, zip(*labelled(found, data), strict=True))
    factors, (new, i) = found.factors, np.unique(rows, return_inverse=True)
    if (old := found.row_ids.positions(new) >= 0).any():
        raise InputError(
            f"The row {new[old].item(0)!r} is already in the model. fold_in adds new rows: give "
            "it another id, or fit again."
        )
    if np.iscomplexobj(values) and not np.iscomplexobj(factors.rows.mean):
        raise InputError("The values cannot be complex here: the model is of real numbers.")
    known = (j := found.column_ids.positions(columns)) >= 0
    entries = Entries(i[known], j[known], values[known])
    return replace(
        found,
        factors=replace(factors, rows=factors.rows.joined(factors.folded(entries, len(new)))),
        row_ids=Ids(np.concatenate([found.row_ids.values, new]), "row"),
        seen=np.concatenate([found.seen, entries.columns_by_row()], dtype=np.int32),
    )
