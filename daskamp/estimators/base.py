"""What the estimators share: running a job, and using and saving its fit."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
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
from daskamp.storage.outputs import Output
from daskamp.storage.results import Result
from daskamp.storage.samples import Samples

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


class Model(TransformerMixin, BaseEstimator, ABC):
    sample_axis: int
    progress: bool

    @abstractmethod
    def _job(self, data: Any, codes: Any = None) -> Job:
        """The job for these data, once everything that can be checked at once has been."""

    @abstractmethod
    def _stored(self) -> tuple[dict[str, Any], dict[str, Samples]]:
        """The plain settings and the matrices that a result store keeps beside the fit."""

    def _fit_job(self, job: Job) -> None:
        with Progress(self.progress) as progress:
            self._adopt(*fitting.fit_in_memory(job, progress))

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
        with Progress(self.progress) as progress:
            fitting.fit_to_store(
                job, fitting.output_for(job, path, overwrite), with_codes, progress
            )
        return self._read(Result(path))._warn()

    def plan(self, data: Any, *, with_codes: bool = False, **known: Any) -> Plan:
        """What `fit_to_store` would need, on the active cluster or on threads. No data are read."""
        return make_plan(self._job(data, **known), Resources.current(), with_codes)

    def transform(self, data: Any) -> Any:
        """The posterior mean of the codes, (L, N)."""
        coder = coder_of(self._fitted())
        return runners.mapped(partial(_codes, coder), self._samples(data), coder.flops)[0]

    def posterior(self, data: Any) -> Posterior:
        """The mean and the variance of every code, each (L, N)."""
        return self._posterior(self._samples(data))

    def _posterior(self, samples: Samples) -> Posterior:
        coder = coder_of(self._fitted())
        return Posterior(*runners.mapped(coder.posterior, samples, coder.flops))

    def denoise(self, data: Any) -> Posterior:
        """The mean and the variance of the data without their noise, laid out as the data are."""
        coder = coder_of(fit := self._fitted())
        step = partial(coder.denoised, atoms_var=fit.atoms_var)
        mean, var = runners.mapped(step, self._samples(data), coder.flops)
        return Posterior(self._oriented(mean), self._oriented(var))

    def inverse_transform(self, codes: Any) -> Any:
        """The samples that these codes stand for."""
        fit = self._fitted()
        rows = Samples.open(codes, like=fit.atoms.dtype, name="codes to transform")
        if rows.shape[1] != len(fit.atoms):
            raise InputError(f"Codes of shape {rows.shape} do not suit {len(fit.atoms)} atoms.")
        step = partial(_synthesis, fit.atoms, fit.offset)
        return self._oriented(runners.mapped(step, rows, 2.0 * fit.atoms.size)[0])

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
        output = Output(path, overwrite, [samples.location if samples else None])
        with Progress(self.progress) as progress:
            fitting.save(output, fit, self.history_, *self._stored(), samples, progress)

    def _read(self, result: Result) -> Self:
        self._adopt(fits.read_fit(result), fits.read_history(result))
        return self

    def _adopt(self, fit: Fit, history: list[Any]) -> None:
        self._fit, self.history_ = fit, history
        self.components_, self.components_var_, self.mean_ = fit.atoms, fit.atoms_var, fit.offset
        self.noise_var_, self.prior_, self.channel_ = fit.channel.noise_var, fit.prior, fit.channel
        self.method_, self.stop_reason_ = fit.method, fit.stop_reason
        self.n_samples_, self.n_features_in_ = fit.samples, fit.atoms.shape[1]
        self.dead_features_ = np.array(fit.dead, int)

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
        self._require_features(
            samples, self.n_features_in_, f"components_ has shape {self.components_.shape}"
        )
        return samples

    def _require_features(self, samples: Samples, features: int, source: str) -> None:
        if samples.shape[1] != features:
            given = samples.shape[::-1] if self.sample_axis else samples.shape
            hint = f" Their transpose would fit: set sample_axis={1 - self.sample_axis}."
            raise InputError(
                f"The data have shape {given}, so {samples.shape[1]} features, but {source}."
                + hint * (samples.shape[0] == features)
            )

    def _oriented(self, rows: Any) -> Any:
        return rows.T if self.sample_axis else rows


def _codes(coder: Reader, rows: Array) -> tuple[Array]:
    return (coder.codes(rows),)


def _synthesis(atoms: Array, offset: Array, codes: Array) -> tuple[Array]:
    return (codes @ atoms + offset,)
