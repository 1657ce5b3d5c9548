"""From the arguments of `recover` to a checked job."""

import os
from numbers import Real
from typing import Any

import numpy as np

from daskamp.arrays import Array, real_dtype
from daskamp.channels import Channel, GaussianNoise
from daskamp.engine import runners
from daskamp.engine.blas import one_blas_thread
from daskamp.errors import InputError
from daskamp.estimators.settings import check_beliefs, is_number, one_of, variances, whole_number
from daskamp.operators.general import Phi
from daskamp.priors import Prior
from daskamp.solvers.pool import pool_row_numbers
from daskamp.solvers.recovery import choosing, preparing
from daskamp.solvers.recovery.method import Sensing
from daskamp.solvers.recovery.recoverer import Recoverer
from daskamp.storage import matrices
from daskamp.storage.folders import Folder
from daskamp.storage.results import Result, finished_group
from daskamp.storage.samples import Samples
from daskamp.storage.sources import Cutting, Source, open_source
from daskamp.storage.views import whole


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
