"""The `DictionaryLearning` estimator."""

from typing import Any, Self

import numpy as np

from daskamp.channels import Channel, GaussianNoise
from daskamp.engine import runners
from daskamp.engine.job import Job
from daskamp.errors import InputError
from daskamp.estimators.base import Model
from daskamp.estimators.reservoir import Reservoir
from daskamp.estimators.settings import (
    check_shared_settings,
    plain_settings,
    problem_of,
    whole_number,
)
from daskamp.priors import Prior
from daskamp.solvers.fitted import absorb, learner_of
from daskamp.solvers.pool import pool_capacity, pool_row_numbers
from daskamp.solvers.problem import Fit
from daskamp.storage.samples import Samples


class DictionaryLearning(Model):
    """Learn `data ≈ mean_ + codes @ components_`, with sparse codes and a variance for everything.

    Data are a NumPy, dask, zarr or xarray array, or the path of a zarr store or `.npy` file. NumPy
    in gives NumPy out, and anything chunked gives lazy dask arrays. Work runs on the active
    `distributed.Client` if there is one, and on threads if not.

    Parameters
    ----------
    n_components : the number of atoms.
    method : "auto", "streamed", "effects" or "stateful".
    prior : the prior of the codes. The default is Bernoulli-Gaussian, with a rate and a variance
        learned for each atom.
    channel : by default white Gaussian noise of a level that is learned. Others need Stateful.
    max_iter : the most sweeps in any one phase. By default each phase has its own limit.
    sample_axis : 0 if samples are rows, 1 if they are columns. Codes are always in rows.
    random_state : a seed, or None for a fresh one.
    progress : whether to show a progress bar.

    Attributes
    ----------
    components_, components_var_ : the unit atoms, (N, M), and the variance of each entry.
    mean_ : the offset, (M,).
    noise_var_ : the variance of the noise in an entry.
    prior_, channel_ : the prior and the channel, with what was learned filled in.
    method_ : the method that was used.
    history_ : a dict for each sweep, with its phase, samples, change, noise_var and seconds.
    stop_reason_ : "converged", "max_iter" or "unidentified". The last two come with a warning.
    n_samples_ : the samples learned from. Rows of zeros are left out.
    """

    _reservoir: Reservoir | None

    def __init__(
        self,
        n_components: int,
        *,
        method: str = "auto",
        prior: Prior | None = None,
        channel: Channel | None = None,
        max_iter: int | None = None,
        sample_axis: int = 0,
        random_state: int | None = 0,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.prior = prior
        self.channel = channel
        self.max_iter = max_iter
        self.sample_axis = sample_axis
        self.random_state = random_state
        self.progress = progress

    def fit(self, data: Any, y: None = None) -> Self:
        self._fit_job(self._job(data))
        return self._warn()

    def partial_fit(self, batch: Any, y: None = None) -> Self:
        """Learn from one more batch, of any size.

        A stream's first rows are kept, and searched afresh each time that they have grown by half,
        so the atoms may change places until then. Other batches move the atoms by their precision.
        """
        if not isinstance(self.channel, GaussianNoise | None):
            raise InputError("partial_fit needs the channel GaussianNoise. Use fit.")
        if hasattr(self, "_fit"):
            samples, kept = self._samples(batch), self._reservoir
        else:
            samples = self._job(batch).samples
            capacity = pool_capacity(samples.shape[1], self.n_components)
            if samples.shape[0] >= capacity:
                return self.fit(batch)
            kept, self._search_at = Reservoir(capacity, np.random.default_rng(self.random_state)), 0
        if kept is not None:
            kept.add(runners.take(samples, pool_row_numbers(samples.shape, kept.capacity)))
        if kept is not None and kept.seen >= self._search_at and samples.shape[0] < kept.capacity:
            self._fit_job(self._job(self._oriented(kept.rows)))
            self._search_at = 3 * kept.seen // 2
            if kept.seen >= kept.capacity and self.stop_reason_ == "converged":
                kept = None
        else:
            coder = learner_of(fit := self._fitted())
            self._adopt(
                absorb(fit, coder, runners.total(coder.sweep(None), samples)), self.history_
            )
        self._reservoir = kept
        return self

    def _adopt(self, fit: Fit, history: list[Any]) -> None:
        super()._adopt(fit, history)
        self._reservoir = None

    def _job(self, data: Any, codes: Any = None) -> Job:
        whole_number("n_components", self.n_components, 1)
        check_shared_settings(self, ("streamed", "effects", "stateful"))
        if codes is not None:
            raise InputError("Known codes are for calibration, which needs a nominal.")
        samples = Samples.open(data, self.sample_axis)
        problem = problem_of(self, samples, int(self.n_components))
        return Job(problem, self.method, self.max_iter, {"data": samples}, self._stored()[0])

    def _stored(self) -> tuple[dict[str, Any], dict[str, Samples]]:
        return plain_settings(self, ("n_components",)), {}
