"""The `Calibration` estimator."""

from typing import Any, Self

import numpy as np

from daskamp.arrays import Posterior
from daskamp.channels import Channel
from daskamp.engine.job import Job
from daskamp.estimators import jobs, troubles
from daskamp.estimators.base import Model
from daskamp.estimators.troubles import warned
from daskamp.priors import Prior
from daskamp.solvers.problem import Fit
from daskamp.storage.samples import Paired, Samples


class Calibration(Model):
    """Learn Φ in `y = Φx + noise` from a nominal Φ and snapshots y of unknown, sparse signals x.

    Data, and every other matrix, are a NumPy, dask, zarr or xarray array, or a path or URL. Work
    runs on the active `distributed.Client` if there is one, and on threads if not.

    Parameters
    ----------
    nominal : Φ as it is believed to be, (M, N).
    structure : "entries" frees every entry. "gains" learns one real or complex factor a sensor.
    nominal_var : the variance of the nominal's error: a number, or one for each entry, (M, N).
        With "gains", that of the gains: a number, or (M,). By default it is learned.
    method : "auto", "streamed" or "stateful".
    prior, channel, max_iter, sample_axis, random_state, progress : as in `DictionaryLearning`.

    Attributes
    ----------
    phi_, phi_var_ : Φ and the variance of each entry, (M, N), in the nominal's column order, scale
        and phase. Pilots set the scale and phase of the columns that they use.
    gains_, gains_var_ : with "gains", the factors and their variances, (M,).
    anchored_ : for each column, whether pilots have set its scale and phase.
    mismatch_ : the nominal's squared error over its energy, if that was learned; otherwise None.
    components_, components_var_ : the transposes of `phi_` and `phi_var_`.
    noise_var_, prior_, method_, history_, stop_reason_, n_samples_ : as in `DictionaryLearning`.
    """

    def __init__(
        self,
        nominal: Any,
        structure: str = "entries",
        *,
        nominal_var: Any = None,
        method: str = "auto",
        prior: Prior | None = None,
        channel: Channel | None = None,
        max_iter: int | None = None,
        sample_axis: int = 0,
        random_state: int | None = 0,
        progress: bool = False,
    ) -> None:
        self.nominal = nominal
        self.structure = structure
        self.nominal_var = nominal_var
        self.method = method
        self.prior = prior
        self.channel = channel
        self.max_iter = max_iter
        self.sample_axis = sample_axis
        self.random_state = random_state
        self.progress = progress

    def fit(self, data: Any, y: None = None, *, codes: Any = None) -> Self:
        """`codes`, (L, N), holds the signals where they are known, and NaN elsewhere."""
        self._fit_job(self._job(data, codes))
        return warned(self, troubles.OF_ATOMS)

    def posterior(self, data: Any, *, codes: Any = None) -> Posterior:
        """The mean and the variance of every signal, each (L, N), given any known `codes`."""
        samples = self._samples(data)
        if codes is not None:
            samples = Paired(samples, jobs.pilots_of(codes, samples, len(self.components_)))
        return self._posterior(samples, data)

    @property
    def phi_(self) -> Any:
        return self.components_.T

    @property
    def phi_var_(self) -> Any:
        return self.components_var_.T

    def _adopt(self, fit: Fit, history: list[Any]) -> None:
        super()._adopt(fit, history)
        self.gains_, self.gains_var_ = fit.gains, fit.gains_var
        self.anchored_ = (
            np.zeros(len(fit.atoms), bool) if fit.anchored is None else fit.anchored > 0
        )
        self.mismatch_ = fit.mismatch if self.nominal_var is None else None

    def _job(self, data: Any, codes: Any = None) -> Job:
        return jobs.calibration_job(self, data, codes)

    def _stored(self) -> tuple[dict[str, Any], dict[str, Samples]]:
        inputs, var = jobs.nominal_of(self, self.components_.dtype)
        return jobs.calibration_settings(self, var), inputs
