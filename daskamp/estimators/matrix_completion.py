"""The `MatrixCompletion` estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from daskamp.arrays import Array, Posterior
from daskamp.channels import Channel
from daskamp.engine import completing
from daskamp.engine.progress import Progress
from daskamp.errors import InputError
from daskamp.estimators import rating, troubles
from daskamp.estimators.completion_job import Names, completion_job
from daskamp.estimators.settings import plain_settings, whole_number
from daskamp.estimators.troubles import warned
from daskamp.storage import completions
from daskamp.storage.completions import Completion
from daskamp.storage.folders import PathLike
from daskamp.storage.observations import Observations
from daskamp.storage.outputs import Output
from daskamp.storage.results import Result


class MatrixCompletion(BaseEstimator):
    """Learn `value ≈ mean_ + row offset + column offset + row factors · column factors`.

    Data are a pandas or dask table of (row id, column id, value), the path of such a table in CSV
    or Parquet, a scipy.sparse matrix whose stored entries are the observed ones, or an array with
    NaN where it is missing. Work runs on the active `distributed.Client`, or else on threads.

    Parameters
    ----------
    rank : the number of factors, or None to learn it. Any that the data do not support are zero.
    method : "auto", "amp" or "variational".
    channel : `GaussianNoise` (the default), or `Outliers` for robust factorisation.
    max_iter : the most sweeps in any one phase.
    random_state : a seed, or None for a fresh one.
    progress : whether to show progress.

    Attributes
    ----------
    rank_ : the number of factors.
    row_ids_, column_ids_ : the ids, in the order of the arrays below.
    row_factors_, column_factors_ : (rows, rank_) and (columns, rank_), the strongest first.
    row_offsets_, column_offsets_, mean_ : what is added to their product.
    row_factors_var_, column_factors_var_, row_offsets_var_, column_offsets_var_ : the variances.
    noise_var_, channel_ : the usual variance of the noise, and the channel as it was learned.
    method_, history_ : the method that finished, and a dict for each sweep.
    stop_reason_ : "converged"; or with a warning, "max_iter", "max_rank", "diverged" or
        "unidentified".
    n_samples_ : the entries learned from.
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        method: str = "auto",
        channel: Channel | None = None,
        max_iter: int | None = None,
        random_state: int | None = 0,
        progress: bool = False,
    ) -> None:
        self.rank = rank
        self.method = method
        self.channel = channel
        self.max_iter = max_iter
        self.random_state = random_state
        self.progress = progress

    def fit(
        self, data: Any, y: None = None, *, columns: Names = None, decimal: str | None = None
    ) -> Self:
        """`columns` names a table's three, if they are not its first. `decimal` is a CSV's mark."""
        job = completion_job(self, data, columns, decimal)
        with Progress(self.progress) as progress:
            self._adopt(completing.complete_in_memory(job, progress))
        return warned(self, troubles.OF_COMPLETION)

    def fit_to_store(
        self, data: Any, path: PathLike, *, overwrite: bool = False, columns: Names = None,
        decimal: str | None = None,
    ) -> Self:  # fmt: skip
        """`fit` and `save` as one job that keeps checkpoints: call it again, and it resumes."""
        job = completion_job(self, data, columns, decimal)
        output = Output(path, overwrite, job.data.files)
        with Progress(self.progress) as progress:
            completing.complete_to_store(job, output, progress)
        return warned(self._read(Result(path)), troubles.OF_COMPLETION)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a zarr store that `daskamp.load` and `xarray.open_zarr` open."""
        output, found = Output(path, overwrite), self._fitted()
        settings = plain_settings(self, "rank")
        output.produce(None, lambda _: completions.write(output.members, found, settings))

    def predict(self, rows: Any, columns: Any) -> Any:
        """The expected values at these ids, which broadcast. An unknown id gets the prior."""
        return self.posterior(rows, columns).mean

    def posterior(self, rows: Any, columns: Any, *, noise: bool = True) -> Posterior:
        """The mean and the variance of a new observation at these ids, noise included.

        With `noise=False`, the variance is that of the underlying value alone.
        """
        found = self._fitted()
        clean, level = rating.at(found, rows, columns)
        return rating.with_noise(found, clean, level) if noise else clean

    def denoise(self) -> Posterior:
        """The whole matrix without its noise, in the order of `row_ids_` and `column_ids_`."""
        found = self._fitted()
        return self.posterior(found.row_ids.values[:, None], found.column_ids.values, noise=False)

    def outlier_probability(self, rows: Any, columns: Any, values: Any) -> Any:
        """That each of these values is an outlier; NaN for NaN. The arguments broadcast."""
        found = self._fitted()
        return rating.outlier_probability(found, *rating.at(found, rows, columns), values)

    def recommend(self, row: Any, n: int = 10) -> pd.DataFrame:
        """The `n` columns with the highest predictions, of those that the row has no entry in.

        The frame holds `column`, `prediction`, and its `sd` without the noise; the best first.
        """
        whole_number("n", n, 1)
        if np.ndim(row):
            raise InputError(f"recommend takes one row id, not {np.shape(row)} of them.")
        found = self._fitted()
        return rating.best(found, found.row_ids.positions([row]), n).drop(columns="row")

    def fold_in(self, data: Any, *, columns: Names = None, decimal: str | None = None) -> Self:
        """Add new rows from a table of their entries, without a refit. Nothing else changes."""
        return self._adopt(
            rating.with_new_rows(self._fitted(), Observations(data, columns, decimal))
        )

    def score(self, data: Any, y: None = None, *, columns: Names = None) -> float:
        """Minus the mean squared error in predicting these entries."""
        return -rating.mean_squared_error(self._fitted(), Observations(data, columns))

    def _read(self, result: Result) -> Self:
        return self._adopt(completions.read(result))

    def _adopt(self, found: Completion) -> Self:
        self._found, factors = found, found.factors
        self.rank_, self.mean_, self.n_samples_ = factors.rank, factors.centre, len(found.seen)
        self.row_ids_, self.column_ids_ = found.row_ids.values, found.column_ids.values
        self.row_offsets_, self.row_factors_ = _parts(factors.rows.mean)
        self.row_offsets_var_, self.row_factors_var_ = _parts(factors.rows.var)
        self.column_offsets_, self.column_factors_ = _parts(factors.columns.mean)
        self.column_offsets_var_, self.column_factors_var_ = _parts(factors.columns.var)
        self.channel_, self.noise_var_ = factors.channel, factors.channel.noise_var
        self.method_ = found.method
        self.stop_reason_ = found.stop_reason
        self.history_ = found.history
        return self

    def _fitted(self) -> Completion:
        if not hasattr(self, "_found"):
            raise NotFittedError("This MatrixCompletion has not been fitted: call fit first.")
        return self._found


def _parts(latent: Array) -> tuple[Array, Array]:
    return latent[:, 0], latent[:, 1:]
