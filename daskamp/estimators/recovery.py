"""`daskamp.recover`: the codes, for a Φ that is given."""

import os
import warnings
from numbers import Real
from typing import Any

import numpy as np

from daskamp.arrays import Array, Posterior, real_dtype
from daskamp.channels import Channel, GaussianNoise
from daskamp.engine import fitting, runners
from daskamp.engine.blas import one_blas_thread
from daskamp.engine.progress import Progress
from daskamp.errors import ConvergenceWarning, InputError
from daskamp.estimators.settings import check_beliefs, is_number, one_of, variances, whole_number
from daskamp.operators.general import Phi
from daskamp.priors import Prior
from daskamp.solvers.pool import pool_row_numbers
from daskamp.solvers.recovery import choosing, preparing
from daskamp.solvers.recovery.ep import covariance
from daskamp.solvers.recovery.method import Sensing
from daskamp.solvers.recovery.recoverer import Recoverer
from daskamp.storage import matrices
from daskamp.storage.folders import Folder, PathLike
from daskamp.storage.labels import ATOMS, dressed
from daskamp.storage.outputs import Output
from daskamp.storage.results import Result, finished_group
from daskamp.storage.samples import Samples
from daskamp.storage.sources import Cutting, Source, open_source
from daskamp.storage.views import whole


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
            fitting.recover_to_store(lambda: recoverer, samples, output, None, progress)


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
    recoverer = job.prepared()
    with Progress(progress and not job.samples.chunked) as bar:
        bar.stage("codes", job.samples.shape[0])
        outputs = runners.mapped(recoverer, job.samples, recoverer.flops, bar.advance)
    *parts, failed = (part[0] if job.single else part for part in outputs)
    axes = job.samples.axes[0], ATOMS
    found = Recovery(*(part if job.single else dressed(part, data, axes) for part in parts))
    found.failed, found.method, found._origin = (
        failed[..., 0],
        recoverer.method.name,
        (recoverer, job.samples),
    )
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


class RecoveryJob:
    """The arguments of `recover`, checked."""

    def __init__(
        self, data: Any, phi: Any, phi_var: Any, prior: Prior | None, channel: Channel | None,
        method: str, cutting: Cutting | int, max_iter: int | None = None,
        damping: float | None = None,
    ) -> None:  # fmt: skip
        one_of("method", method, ("auto", *choosing.METHODS))
        whole_number("max_iter", max_iter, 1, optional=True)
        cutting = cutting if isinstance(cutting, Cutting) else Cutting(cutting)
        check_beliefs(prior, channel)
        if damping is not None and not (isinstance(damping, Real) and 0 < float(damping) <= 1):
            raise InputError(f"damping must be above 0 and at most 1, not {damping!r}.")
        phi, phi_var, offset = _unpacked(phi, phi_var)
        matrix, source = matrices.open_matrix(phi, "phi"), open_source(data, cutting)
        # MATLAB and tables have no vectors, so a lone column stands for one.
        shape, in_file = source.array.shape, isinstance(data, str | os.PathLike)
        self.single = len(shape) == 1 or (in_file and shape == (matrix.shape[0], 1) != (1, 1))
        if self.single:
            source = Source(whole(source.array).reshape(1, -1), files=source.files)
        samples = Samples.of(source)
        (features, atoms), length = matrix.shape, samples.shape[0]
        if samples.shape[1] != features:
            hint = f" Set sample_axis={1 - cutting.sample_axis}?" * (length == features)
            hint += " The transpose of phi would fit." * (samples.shape[1] == atoms)
            raise InputError(
                f"A sample has {samples.shape[1]} entries, but phi has shape "
                f"{features, atoms}.{hint}"
            )
        dtype = np.result_type(
            samples.dtype, np.complex64 if np.dtype(matrix.dtype).kind == "c" else np.float32
        )
        self.samples, self.method = samples.in_type(dtype), method
        self.prior = prior and prior.frozen()
        self.channel = (channel or GaussianNoise()).frozen()
        if prior:
            prior.check(atoms, dtype)
        self.channel.check(features)
        if offset is not None and not self.channel.shifts:
            raise InputError(
                f"The calibration has an offset, which recover cannot take through the channel "
                f"{type(self.channel).__name__}. Use the calibration's own posterior."
            )
        offset = None if offset is None else offset.astype(dtype)
        given = Phi(matrices.in_type(matrix, dtype, "phi"), dtype)
        self.sensing = Sensing(given, _variance(phi_var, given), max_iter, damping, offset)

    def prepared(self) -> Recoverer:
        shape = self.samples.shape
        rows = runners.take(self.samples, pool_row_numbers(shape, preparing.pool_size(shape[1])))
        rows = rows[np.random.default_rng(0).permutation(len(rows))]
        with one_blas_thread():
            return preparing.prepared(
                self.sensing, self.method, self.prior, self.channel, rows, shape[0]
            )


def _unpacked(phi: Any, phi_var: Any) -> tuple[Any, Any, Array | None]:
    """A calibration's matrix; its variance, unless another is given; and any offset."""
    if isinstance(phi, str | os.PathLike) and finished_group(Folder.at(phi)) is not None:
        result = Result(phi)
        if result.attrs["estimator"] != "Calibration":
            raise InputError(f"{phi} is a result, but not a calibration.")
        found = result.read("components").T, result.read("components_var").T, result.read("mean")
    elif hasattr(phi, "nominal"):
        phi._require_fitted()
        found = phi.phi_, phi.phi_var_, phi.mean_
    else:
        return phi, phi_var, None
    var = found[1] if np.isscalar(phi_var) and phi_var == 0 else phi_var
    return found[0], var, found[2] if found[2].any() else None


def _variance(given: Any, phi: Phi) -> Any:
    if is_number(given):
        return float(variances("phi_var", given)) or None
    matrix = matrices.open_matrix(given, "phi_var")
    if matrix.shape != phi.shape or np.dtype(matrix.dtype).kind == "c":
        raise InputError(
            f"phi_var must be a number, or real with shape {phi.shape}, not {matrix.shape}."
        )
    return matrices.in_type(matrix, real_dtype(phi.dtype), "phi_var")
