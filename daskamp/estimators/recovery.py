"""`daskamp.recover`: the codes, for a Φ that is given."""

import warnings
from typing import Any

import numpy as np

from daskamp.arrays import Array, Posterior
from daskamp.channels import Channel
from daskamp.engine import runners
from daskamp.engine.blas import one_blas_thread
from daskamp.engine.progress import Progress
from daskamp.engine.recovering import recover_to_store
from daskamp.errors import ConvergenceWarning, InputError
from daskamp.estimators.recovery_job import RecoveryJob
from daskamp.priors import Prior
from daskamp.solvers.recovery.ep import covariance
from daskamp.solvers.recovery.recoverer import Recoverer
from daskamp.storage.folders import PathLike
from daskamp.storage.labels import ATOMS, dressed
from daskamp.storage.outputs import Output
from daskamp.storage.samples import Samples


class Recovery(Posterior):
    """The posterior of the codes, which unpacks as `mean, var`.

    Attributes
    ----------
    failed : for each sample, whether no method gave a sound answer. Its variances are then at
        least the prior's.
    dead_features : the sensors that always read zero, which were taken as missing.
    method, prior, channel : what was used, with all that was learned filled in.
    """

    failed: Any
    dead_features: Array
    method: str
    prior: Prior
    channel: Channel
    _origin: tuple[Recoverer, Samples] | None = None

    @property
    def noise_var(self) -> float:
        return self.channel.noise_var

    def _inputs(self) -> tuple[Recoverer, Samples]:
        if self._origin is None:
            raise InputError("A store keeps neither phi nor the data: call recover again.")
        return self._origin

    def covariance(self) -> Array:
        """The posterior covariance of one signal, (N, N), by expectation propagation."""
        recoverer, samples = self._inputs()
        if samples.shape[0] != 1:
            raise InputError(f"A covariance is of one signal, but there are {samples.shape[0]}.")
        with one_blas_thread():
            sensing = recoverer.method.sensing
            return covariance(sensing, recoverer.beliefs, sensing.readied(samples.read()).T)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Stream the codes, their variances and `failed` to a result store."""
        recoverer, samples = self._inputs()
        with Progress(False) as progress:
            output = Output(path, overwrite, samples.files)
            recover_to_store(lambda: recoverer, samples, output, None, progress)


def recover(
    data: Any, phi: Any, phi_var: Any = 0, prior: Prior | None = None,
    channel: Channel | None = None, method: str = "auto", *, sample_axis: int = 0,
    max_iter: int | None = None, damping: float | None = None, progress: bool = False,
) -> Recovery:  # fmt: skip
    """The posterior of x in `y = Φx + noise`, for one vector y or for each row of a matrix.

    NumPy in gives NumPy out, and anything chunked gives lazy dask arrays.

    Parameters
    ----------
    phi : (M, N). An array of any kind, a `scipy.sparse` matrix, a `LinearOperator` or a path; or a
        `Calibration` or its store, which brings its own variance.
    phi_var : the variance of the error in phi: a number, or one for each entry, dense or sparse.
    prior, channel : parameters that are not given are learned, from up to 1,024 samples. By default
        the noise is white and Gaussian, and x is Bernoulli-Gaussian or a mixture, whichever suits.
    method : "auto", "gamp", "unitary", "vamp", "effects", "bp" or "ep".
    sample_axis : 1 if the samples are columns. The codes are always in rows.
    max_iter : run exactly this many iterations, and try nothing else if they fail.
    damping : the share of each update that is taken, fixed. By default it adapts.
    progress : whether to show it, for samples that are in memory.
    """
    job = RecoveryJob(data, phi, phi_var, prior, channel, method, sample_axis, max_iter, damping)
    with one_blas_thread(), Progress(progress and not job.samples.chunked) as bar:
        recoverer = job.prepared()
        bar.stage("codes", job.samples.shape[0])
        outputs = runners.mapped(recoverer, job.samples, recoverer.flops, bar.advance)
    *parts, failed = (part[0] if job.single else part for part in outputs)
    axes = job.samples.axes[0], ATOMS
    found = Recovery(*(part if job.single else dressed(part, data, axes) for part in parts))
    found.failed, found.method = failed[..., 0], recoverer.method.name
    found._origin = recoverer, job.samples
    found.prior, found.channel = recoverer.beliefs
    found.dead_features = recoverer.dead_features
    if not job.samples.chunked and failed.any():
        warnings.warn(
            failures(np.flatnonzero(failed), job.samples.shape[0]), ConvergenceWarning, stacklevel=2
        )
    return found


def failures(rows: Array, length: int) -> str:
    listed = ", ".join(map(str, rows[:10])) + ", ..." * (len(rows) > 10)
    return (
        f"Recovery failed on {len(rows):,} of {length:,} samples ({listed}), which `failed` marks. "
        "Their codes are not to be trusted. The prior or the channel may not suit them."
    )
