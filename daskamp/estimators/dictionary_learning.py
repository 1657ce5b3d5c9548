"""The `DictionaryLearning` estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from daskamp.channels import Channel, GaussianNoise
from daskamp.engine import runners
from daskamp.engine.job import Job
from daskamp.errors import InputError
from daskamp.estimators import jobs, troubles
from daskamp.estimators.base import Model
from daskamp.estimators.reservoir import Reservoir
from daskamp.estimators.troubles import warned
from daskamp.priors import Prior
from daskamp.solvers.fitted import absorb, learner_of, shaped
from daskamp.solvers.pool import pool_capacity, pool_row_numbers
from daskamp.solvers.problem import Fit
from daskamp.storage.samples import Samples


class DictionaryLearning(Model):
    """Learn `data ≈ mean_ + codes @ components_`, with sparse codes and a variance for everything.

    Data are a NumPy, dask, zarr or xarray array, or a path, with NaN for what is missing. NumPy
    in gives NumPy out, and anything chunked gives lazy dask arrays. Work runs on the active
    `distributed.Client` if there is one, and on threads if not.

    Parameters
    ----------
    n_components : the number of atoms.
    method : "auto", "streamed", "effects" or "stateful".
    prior : the prior of the codes. The default is Bernoulli-Gaussian, with a rate and a variance
        learned for each atom.
    channel : by default white Gaussian noise of a level that is learned. Others need Stateful.
    atom_prior : a prior on the entries of the unit atoms, such as `NonNegative()`. With a base, on
        their coefficients, and by default Bernoulli-Gaussian.
    base : B in Φ = B A, (M, P): a matrix, an operator or a path. The sparse A is then learned.
    dict_init : atoms to start the search from, in rows. Zero and duplicate ones are replaced.
    max_iter : the most sweeps in any one phase. By default each phase has its own limit.
    sample_axis : 0 if samples are rows, 1 if they are columns. Codes are always in rows.
    random_state : a seed, or None for a fresh one.
    progress : whether to show a progress bar.

    Attributes
    ----------
    components_, components_var_ : the unit atoms, (N, M), and the variance of each entry.
    coefficients_, coefficients_var_ : with a base, A transposed, (N, P); and otherwise None.
    mean_ : the offset, (M,).
    noise_var_ : the variance of the noise in an entry.
    prior_, channel_ : the prior and the channel, with what was learned filled in.
    method_ : the method that was used.
    history_ : a dict for each sweep, with its phase, samples, change, noise_var and seconds.
    stop_reason_ : "converged", "max_iter" or "unidentified". The last two come with a warning.
    n_samples_ : the samples learned from. Rows of zeros or of NaN are left out.
    dead_features_ : the features that never vary.
    """

    _reservoir: Reservoir | None

    def __init__(
        self,
        n_components: int,
        *,
        method: str = "auto",
        prior: Prior | None = None,
        channel: Channel | None = None,
        atom_prior: Prior | None = None,
        base: Any = None,
        dict_init: Any = None,
        max_iter: int | None = None,
        sample_axis: int = 0,
        random_state: int | None = 0,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.prior = prior
        self.channel = channel
        self.atom_prior = atom_prior
        self.base = base
        self.dict_init = dict_init
        self.max_iter = max_iter
        self.sample_axis = sample_axis
        self.random_state = random_state
        self.progress = progress

    def fit(self, data: Any, y: None = None) -> Self:
        self._fit_job(self._job(data))
        return warned(self, troubles.OF_ATOMS)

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
            self._features = samples.axes[1]
            self._search_at = 3 * kept.seen // 2
            if kept.seen >= kept.capacity and self.stop_reason_ == "converged":
                kept = None
        else:
            coder = learner_of(fit := self._fitted())
            if fit.coefficients is not None and self.base is None:
                raise InputError("A store does not keep the base. Set `base` before partial_fit.")
            fit = absorb(fit, coder, runners.total(coder.sweep(None), samples))
            # The variances already count the atoms' prior.
            fit = replace(shaped(fit, jobs.shaping_of(self, samples)), atoms_var=fit.atoms_var)
            self._adopt(fit, self.history_)
        self._reservoir = kept
        return self

    def _adopt(self, fit: Fit, history: list[Any]) -> None:
        super()._adopt(fit, history)
        self.coefficients_, self.coefficients_var_ = fit.coefficients, fit.coefficients_var
        self._reservoir = None

    def _job(self, data: Any, codes: Any = None) -> Job:
        return jobs.learning_job(self, data, codes)

    def _stored(self) -> tuple[dict[str, Any], dict[str, Samples]]:
        return jobs.learning_settings(self), {}
