"""The `DictionaryLearning` estimator."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from daskamp.arrays import Array, Posterior
from daskamp.channels import GaussianNoise
from daskamp.engine import loop, runners
from daskamp.engine.progress import Progress
from daskamp.errors import ConvergenceWarning, InputError
from daskamp.estimators.reservoir import Reservoir
from daskamp.estimators.settings import training_samples
from daskamp.priors import BernoulliGaussian, Prior
from daskamp.solvers.coder import Coder, Dictionary
from daskamp.solvers.contract import Sweep
from daskamp.solvers.learning import CODERS, Fit, absorb, learn
from daskamp.solvers.pool import Pool, pool_capacity, pool_row_numbers
from daskamp.solvers.prediction import Predictor
from daskamp.storage import fits, results
from daskamp.storage.samples import Samples

TROUBLE = {
    "max_iter": (
        "The fit did not converge: a phase ran out of sweeps. Raise max_iter, or try another "
        "method."
    ),
    "unidentified": (
        "The data do not identify a dictionary: there are too few samples, or they hold no "
        "structure that atoms predict. The atoms are not to be trusted."
    ),
}


class DictionaryLearning(TransformerMixin, BaseEstimator):
    """Learn `data ≈ mean_ + codes @ components_`, with sparse codes and a variance for everything.

    Data are a NumPy, dask, zarr or xarray array, or the path of a zarr store or `.npy` file. NumPy
    in gives NumPy out, and anything chunked gives lazy dask arrays. Work runs on the active
    `distributed.Client` if there is one, and on threads if not.

    Parameters
    ----------
    n_components : the number of atoms.
    method : "auto", "streamed" or "effects".
    prior : the prior of the codes. The default is Bernoulli-Gaussian, with a rate and a variance
        learned for each atom.
    channel : `GaussianNoise(var)` fixes the noise level, which is otherwise learned.
    max_iter : the most sweeps in any one phase. By default each phase has its own limit.
    sample_axis : 0 if samples are rows, 1 if they are columns. Codes are always in rows.
    random_state : a seed, or None for a fresh one.
    progress : whether to show a progress bar.

    Attributes
    ----------
    components_, components_var_ : the unit atoms, (N, M), and the variance of each entry.
    mean_ : the offset, (M,).
    noise_var_ : the variance of the noise in an entry.
    prior_ : the prior, with what was learned filled in.
    method_ : the method that was used.
    history_ : a dict for each sweep, with its phase, samples, change, noise_var and seconds.
    stop_reason_ : "converged", "max_iter" or "unidentified". The last two come with a warning.
    n_samples_ : the samples learned from. Rows of zeros are left out.
    """

    def __init__(
        self,
        n_components: int,
        *,
        method: str = "auto",
        prior: Prior | None = None,
        channel: GaussianNoise | None = None,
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
        self._learn(training_samples(self, data))
        self._reservoir: Reservoir | None = None
        if self.stop_reason_ in TROUBLE:
            warnings.warn(TROUBLE[self.stop_reason_], ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, batch: Any, y: None = None) -> Self:
        """Learn from one more batch, of any size.

        A stream's first rows are kept, and searched afresh each time that they have grown by half,
        so the atoms may change places until then. Other batches move the atoms by their precision.
        """
        if hasattr(self, "_fit"):
            samples = self._samples(batch)
        else:
            samples = training_samples(self, batch)
            capacity = pool_capacity(samples.shape[1], self.n_components)
            if samples.shape[0] >= capacity:
                return self.fit(batch)
            self._reservoir = Reservoir(capacity, np.random.default_rng(self.random_state))
            self._search_at = 0
        kept = self._reservoir
        if kept is not None:
            kept.add(samples.take(pool_row_numbers(samples.shape[0], kept.capacity)))
        if kept is not None and kept.seen >= self._search_at and samples.shape[0] < kept.capacity:
            self._learn(Samples(kept.rows))
            self._search_at = 3 * kept.seen // 2
            if kept.seen >= kept.capacity and self.stop_reason_ == "converged":
                self._reservoir = None
        else:
            fit = self._fitted()
            coder = fit.coder
            self._adopt(absorb(fit, coder, runners.total(coder.sweep(None), samples)))
        return self

    def transform(self, data: Any) -> Any:
        """The posterior mean of the codes, (L, N)."""
        coder = self._fitted().coder
        return runners.mapped(partial(_codes, coder), self._samples(data), coder.flops)[0]

    def posterior(self, data: Any) -> Posterior:
        """The mean and the variance of every code, each (L, N)."""
        coder = self._fitted().coder
        return Posterior(*runners.mapped(coder.posterior, self._samples(data), coder.flops))

    def denoise(self, data: Any) -> Posterior:
        """The mean and the variance of the data without their noise, laid out as the data are."""
        coder = self._fitted().coder
        step = partial(coder.denoised, atoms_var=self.components_var_)
        mean, var = runners.mapped(step, self._samples(data), coder.flops)
        return Posterior(self._oriented(mean), self._oriented(var))

    def inverse_transform(self, codes: Any) -> Any:
        """The samples that these codes stand for."""
        dictionary = self._fitted().dictionary
        rows = Samples.open(codes, like=dictionary.atoms.dtype)
        if rows.shape[1] != len(dictionary.atoms):
            raise InputError(
                f"Codes of shape {rows.shape} do not suit {len(dictionary.atoms)} atoms."
            )
        step = partial(_synthesis, dictionary)
        return self._oriented(runners.mapped(step, rows, 2.0 * dictionary.atoms.size)[0])

    def score(self, data: Any, y: None = None) -> float:
        """Minus the mean squared error in predicting hidden features from the others."""
        predictor = Predictor(CODERS[self._fitted().method], self._fitted().dictionary)
        error = runners.total(Sweep(predictor.total, predictor.flops, None), self._samples(data))
        return float(-error.total / error.samples)

    def save(self, path: results.PathLike, codes_of: Any = None, overwrite: bool = False) -> None:
        """Write a zarr store that `daskamp.load` and `xarray.open_zarr` open.

        With `codes_of`, the codes of those samples and their variances stream into it too. Only
        an earlier result is ever replaced, and only with `overwrite=True`.
        """
        fit = self._fitted()
        results.check_output(path, overwrite, codes_of)
        settings = {name: _plain(getattr(self, name)) for name in _STORED_SETTINGS}
        attrs = {**fits.describe(fit), "estimator": "DictionaryLearning", "settings": settings}
        with results.writing(path, overwrite, attrs) as group, Progress(self.progress) as progress:
            fits.write_fit(group, fit)
            fits.write_history(group, self.history_)
            if codes_of is not None:
                samples, coder = self._samples(codes_of), fit.coder
                progress.stage("codes", samples.shape[0])
                create = partial(results.create, group, dimensions=("sample", "atom"))
                outputs = [partial(create, "codes"), partial(create, "codes_var")]
                runners.stored(coder.posterior, samples, coder.flops, outputs, progress.advance)

    def _learn(self, samples: Samples) -> None:
        length, features = samples.shape
        atoms, rng = int(self.n_components), np.random.default_rng(self.random_state)
        prior = (self.prior or BernoulliGaussian(mean=0.0, per_atom=True)).as_given()
        channel = (self.channel or GaussianNoise()).as_given()
        rows = samples.take(pool_row_numbers(length, pool_capacity(features, atoms)))
        schedule = learn(Pool(rows, length, atoms, rng), self.method, prior, channel)
        del rows  # the pool has its own, shuffled
        with Progress(self.progress) as progress:
            fit, self.history_ = loop.run(schedule, samples, self.max_iter, progress)
        self._adopt(fit)

    def _adopt(self, fit: Fit) -> None:
        self._fit, dictionary = fit, fit.dictionary
        self.components_, self.components_var_ = dictionary.atoms, fit.var[:-1]
        self.mean_, self.noise_var_ = dictionary.offset, dictionary.channel.noise_var
        self.prior_, self.method_, self.stop_reason_ = dictionary.prior, fit.method, fit.stop_reason
        self.n_samples_, self.n_features_in_ = fit.samples, dictionary.atoms.shape[1]

    def _fitted(self) -> Fit:
        """The fit as the public attributes have it, which users may have set."""
        if not hasattr(self, "_fit"):
            raise NotFittedError("This DictionaryLearning has not been fitted: call fit first.")
        dtype, channel = self._fit.dictionary.atoms.dtype, self._fit.dictionary.channel
        atoms, offset = np.asarray(self.components_, dtype), np.asarray(self.mean_, dtype)
        dictionary = Dictionary(atoms, offset, self.prior_, replace(channel, var=self.noise_var_))
        return replace(self._fit, dictionary=dictionary)

    def _samples(self, data: Any) -> Samples:
        samples = Samples.open(data, self.sample_axis, like=self._fit.dictionary.atoms.dtype)
        if samples.shape[1] != self.n_features_in_:
            given = samples.shape[::-1] if self.sample_axis else samples.shape
            hint = f" Their transpose would fit: set sample_axis={1 - self.sample_axis}."
            raise InputError(
                f"The data have shape {given}, so {samples.shape[1]} features, but components_ has "
                f"shape {self.components_.shape}.{hint * (samples.shape[0] == self.n_features_in_)}"
            )
        return samples

    def _oriented(self, rows: Any) -> Any:
        return rows.T if self.sample_axis else rows


_STORED_SETTINGS = ("n_components", "method", "max_iter", "sample_axis", "random_state")


def _plain(setting: Any) -> Any:
    return setting.item() if isinstance(setting, np.generic) else setting


def _codes(coder: Coder, rows: Array) -> tuple[Array]:
    return (coder.codes(rows),)


def _synthesis(dictionary: Dictionary, codes: Array) -> tuple[Array]:
    return (codes @ dictionary.atoms + dictionary.offset,)


def load(path: results.PathLike) -> DictionaryLearning:
    """The model that `save` or `daskamp learn` wrote."""
    group = results.open_result(path)
    fit = fits.read_fit(group)
    settings: Any = group.attrs["settings"]
    prior, channel = fit.dictionary.prior.as_given(), fit.dictionary.channel.as_given()
    model = DictionaryLearning(**settings, prior=prior, channel=channel)
    model._adopt(fit)
    model.history_, model._reservoir = fits.read_history(group), None
    return model
