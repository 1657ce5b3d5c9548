"""What the estimators share: running a job, and using and saving its fit."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from daskamp.arrays import Array, Posterior
from daskamp.channels import GaussianNoise
from daskamp.engine import fitting, runners
from daskamp.engine.job import Job
from daskamp.engine.plan import Plan
from daskamp.engine.planning import make_plan
from daskamp.engine.progress import Progress
from daskamp.engine.resources import Resources
from daskamp.errors import InputError
from daskamp.estimators import jobs, troubles
from daskamp.estimators.troubles import warned
from daskamp.solvers.coder import Reader
from daskamp.solvers.contract import Sweep
from daskamp.solvers.fitted import coder_of
from daskamp.solvers.prediction import Predictor
from daskamp.solvers.problem import Fit
from daskamp.storage import fits
from daskamp.storage.beliefs import require_storable
from daskamp.storage.folders import PathLike
from daskamp.storage.labels import ATOMS, coordinates, dressed, read_axis
from daskamp.storage.outputs import Output
from daskamp.storage.results import Result
from daskamp.storage.samples import Samples
from daskamp.storage.sources import require_same_features


class Model(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    sample_axis: int
    progress: bool

    @abstractmethod
    def _job(self, data: Any, codes: Any = None) -> Job:
        """The job for these data, once everything that can be checked at once has been."""

    @abstractmethod
    def _stored(self) -> tuple[dict[str, Any], dict[str, Samples]]:
        """The plain settings and the matrices that a result store keeps beside the fit."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_job(self, job: Job) -> None:
        with Progress(self.progress) as progress:
            self._adopt(*fitting.fit_in_memory(job, progress))
        self._features = job.samples.axes[1]

    def fit_to_store(
        self,
        data: Any,
        path: PathLike,
        *,
        with_codes: bool = False,
        overwrite: bool = False,
        **known: Any,
    ) -> Self:
        """`fit` and `save` as one job that keeps checkpoints: call it again, and it resumes.

        With `with_codes`, the codes of the data and their variances are stored too. Further
        keywords are those of `fit`.
        """
        job = self._job(data, **known)
        output = fitting.output_for(job, path, overwrite)
        with Progress(self.progress) as progress:
            fitting.fit_to_store(job, output, with_codes, progress)
        return warned(self._read(Result(output.folder.location)), troubles.OF_ATOMS)

    def plan(self, data: Any, *, with_codes: bool = False, **known: Any) -> Plan:
        """What `fit_to_store` would need, on the active cluster or on threads. No data are read."""
        return make_plan(self._job(data, **known), Resources.current(), with_codes)

    def transform(self, data: Any) -> Any:
        """The posterior mean of the codes, (L, N)."""
        coder, samples = coder_of(self._fitted()), self._samples(data)
        codes = runners.mapped(partial(_codes, coder), samples, coder.flops)[0]
        return dressed(codes, data, (samples.axes[0], ATOMS))

    def posterior(self, data: Any) -> Posterior:
        """The mean and the variance of every code, each (L, N)."""
        return self._posterior(self._samples(data), data)

    def _posterior(self, samples: Samples, like: Any) -> Posterior:
        coder = coder_of(self._fitted())
        found = runners.mapped(coder.posterior, samples, coder.flops)
        return Posterior(*(dressed(part, like, (samples.axes[0], ATOMS)) for part in found))

    def denoise(self, data: Any) -> Posterior:
        """The mean and the variance of the data without their noise, laid out as the data are."""
        coder = coder_of(fit := self._fitted())
        step = partial(coder.denoised, atoms_var=fit.atoms_var)
        found = runners.mapped(step, samples := self._samples(data), coder.flops)
        return Posterior(*(self._oriented(dressed(part, data, samples.axes)) for part in found))

    def inverse_transform(self, codes: Any) -> Any:
        """The samples that these codes stand for."""
        fit = self._fitted()
        rows = Samples.open(codes, like=fit.atoms.dtype, name="codes to transform")
        if rows.shape[1] != len(fit.atoms):
            raise InputError(f"Codes of shape {rows.shape} do not suit {len(fit.atoms)} atoms.")
        step = partial(_synthesis, fit.atoms, fit.offset)
        found = runners.mapped(step, rows, 2.0 * fit.atoms.size)[0]
        return self._oriented(dressed(found, codes, (rows.axes[0], self._features)))

    def score(self, data: Any, y: None = None) -> float:
        """Minus the mean squared error in predicting hidden features from the others."""
        coder = coder_of(self._fitted())
        predictor = Predictor(type(coder), coder.normalised)
        error = runners.total(Sweep(predictor.total, predictor.flops, None), self._samples(data))
        if not error.samples:
            raise InputError("The features that the score hides are missing in all these samples.")
        return float(-error.total / error.samples)

    def save(self, path: PathLike, codes_of: Any = None, overwrite: bool = False) -> None:
        """Write a zarr store that `daskamp.load` and `xarray.open_zarr` open.

        With `codes_of`, the codes of those samples and their variances stream into it too. Only
        an earlier result is ever replaced, and only with `overwrite=True`.
        """
        fit, samples = self._fitted(), None if codes_of is None else self._samples(codes_of)
        require_storable(fit.prior, fit.channel, getattr(self, "atom_prior", None))
        output = Output(path, overwrite, samples.files if samples else ())
        with Progress(self.progress) as progress:
            fitting.save(
                output, fit, self.history_, *self._stored(), samples, self._features, progress
            )

    def _read(self, result: Result) -> Self:
        self._adopt(fits.read_fit(result), result.history)
        self._features = read_axis(result, "feature")
        return self

    @property
    def feature_names_in_(self) -> Array:
        """As scikit-learn has it: only if the features were labelled with text."""
        names = self._features.index
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("The features that were fitted had no names.")
        return np.asarray(names, object)

    def to_xarray(self) -> Any:
        """The atoms and the offset with their variances, under the data's names and coordinates."""
        import xarray

        fit, features = self._fitted(), self._features
        along = features.name or "feature"
        arrays = {
            "components": (("atom", along), self.components_),
            "components_var": (("atom", along), self.components_var_),
            "mean": (along, self.mean_),
            "mean_var": (along, fit.offset_var),
        }
        return xarray.Dataset(arrays, coordinates(features, along))

    def _adopt(self, fit: Fit, history: list[Any]) -> None:
        self._fit, self.history_ = fit, history
        self.components_, self.components_var_, self.mean_ = fit.atoms, fit.atoms_var, fit.offset
        self.noise_var_, self.prior_, self.channel_ = fit.channel.noise_var, fit.prior, fit.channel
        self.method_, self.stop_reason_ = fit.method, fit.stop_reason
        self.n_samples_, self.n_features_in_ = fit.samples, fit.atoms.shape[1]
        self.dead_features_ = np.array(fit.dead, int)
        self.n_iter_, self._n_features_out = len(history), len(fit.atoms)

    def _require_fitted(self) -> None:
        if not hasattr(self, "_fit"):
            raise NotFittedError(f"This {type(self).__name__} has not been fitted: call fit first.")

    def _fitted(self) -> Fit:
        """The fit as the public attributes have it, which users may have set."""
        self._require_fitted()
        fit, channel = self._fit, self.channel_
        white = isinstance(channel, GaussianNoise)
        return replace(
            fit,
            atoms=np.asarray(self.components_, fit.atoms.dtype),
            atoms_var=np.asarray(self.components_var_, fit.atoms_var.dtype),
            offset=np.asarray(self.mean_, fit.atoms.dtype),
            prior=self.prior_,
            channel=replace(channel, var=self.noise_var_) if white else channel,
        )

    def _samples(self, data: Any) -> Samples:
        self._require_fitted()
        samples = Samples.open(data, self.sample_axis, like=self._fit.atoms.dtype)
        expected = (
            f"{type(self).__name__} is expecting {self.n_features_in_} features as input: "
            f"components_ has shape {self.components_.shape}"
        )
        jobs.require_features(self, samples, self.n_features_in_, expected)
        require_same_features(samples.axes[1], self._features, "these data and the fitted ones")
        return samples

    def _oriented(self, rows: Any) -> Any:
        return rows.T if self.sample_axis else rows


def _codes(coder: Reader, rows: Array) -> tuple[Array]:
    return (coder.codes(rows),)


def _synthesis(atoms: Array, offset: Array, codes: Array) -> tuple[Array]:
    return (codes @ atoms + offset,)
