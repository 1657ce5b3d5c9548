"""What the estimators share: running a job, and using and saving its fit."""

import warnings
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
from daskamp.engine.plan import Plan, Resources, make_plan
from daskamp.engine.progress import Progress
from daskamp.errors import ConvergenceWarning, InputError
from daskamp.solvers.coder import Reader
from daskamp.solvers.contract import Sweep
from daskamp.solvers.fitted import coder_of
from daskamp.solvers.prediction import Predictor
from daskamp.solvers.problem import Fit
from daskamp.storage import fits
from daskamp.storage.beliefs import require_storable
from daskamp.storage.folders import PathLike
from daskamp.storage.labels import ATOMS, Axis, coordinates, dressed, read_axis
from daskamp.storage.outputs import Output
from daskamp.storage.results import Result
from daskamp.storage.samples import Samples
from daskamp.storage.sources import require_same_features

TROUBLE = {
    "max_iter": (
        "The fit did not converge: a phase ran out of sweeps. Raise max_iter, or try another "
        "method."
    ),
    "unidentified": (
        "The data do not identify the atoms: there are too few samples, or they hold no "
        "structure that atoms predict. The atoms are not to be trusted."
    ),
}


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
        self._name_features(job.samples.axes[1])

    def _warn(self) -> Self:
        if self.stop_reason_ in TROUBLE:
            warnings.warn(TROUBLE[self.stop_reason_], ConvergenceWarning, stacklevel=3)
        return self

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
        return self._store_job(job, fitting.output_for(job, path, overwrite), with_codes)._warn()

    def _store_job(self, job: Job, output: Output, with_codes: bool) -> Self:
        with Progress(self.progress) as progress:
            fitting.fit_to_store(job, output, with_codes, progress)
        return self._read(Result(output.folder.location))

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
        self._adopt(fits.read_fit(result), fits.read_history(result))
        self._name_features(read_axis(result, "feature"))
        return self

    def _name_features(self, axis: Axis) -> None:
        self._features = axis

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
        self._require_features(samples, self.n_features_in_, expected)
        require_same_features(samples.axes[1], self._features, "these data and the fitted ones")
        return samples

    def _require_features(self, samples: Samples, features: int, source: str) -> None:
        if samples.shape[1] != features:
            given = samples.shape[::-1] if self.sample_axis else samples.shape
            hint = f" Their transpose would fit: set sample_axis={1 - self.sample_axis}."
            raise InputError(
                f"With data of shape {given}, X has {samples.shape[1]} features, but {source}."
                + hint * (samples.shape[0] == features)
            )

    def _oriented(self, rows: Any) -> Any:
        return rows.T if self.sample_axis else rows


def _codes(coder: Reader, rows: Array) -> tuple[Array]:
    return (coder.codes(rows),)


def _synthesis(atoms: Array, offset: Array, codes: Array) -> tuple[Array]:
    return (codes @ atoms + offset,)
