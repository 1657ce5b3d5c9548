"""Bayesian experimental design: the measurements and pilots that are expected to tell most.

Under a Gaussian posterior of covariance C, a row φ gains log(1 + φ C φᴴ / noise). A gain does not
depend on the value that is then seen, so a batch is chosen greedily, each row given those before.
"""

from typing import Any

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, squared
from daskamp.errors import InputError
from daskamp.estimators.recovery import Recovery
from daskamp.estimators.settings import whole_number
from daskamp.storage.samples import Samples

__all__ = ["build_measurements", "choose_measurements", "choose_pilots", "information_gain"]


def _belief(posterior: Recovery, noise_var: float | None) -> tuple[Array, float]:
    if not isinstance(posterior, Recovery):
        raise InputError("posterior must be what daskamp.recover returned, for one signal.")
    return posterior.covariance(), _noise(posterior.noise_var if noise_var is None else noise_var)


def _noise(var: Any) -> float:
    if not np.isscalar(var) or not 0 < var < np.inf:  # type: ignore[operator]
        raise InputError(f"noise_var must be one positive number, not {var!r}.")
    return float(var)  # type: ignore[arg-type]


def _rows(candidates: Any, width: int) -> Array:
    rows = Samples.open(candidates, name="candidates")
    if rows.shape[1] != width:
        raise InputError(
            f"Each candidate is a row of {width} entries, but their shape is {rows.shape}."
        )
    return rows.read()


def _require_enough(rows: Array, count: int) -> None:
    whole_number("count", count, 1)
    if count > len(rows):
        raise InputError(f"count is {count}, but there are only {len(rows)} candidates.")


def _greedy(covariance: Array, noise_var: float, rows: Array, count: int) -> Array:
    _require_enough(rows, count)
    reach, chosen = rows @ covariance, list[int]()
    for _ in range(count):
        var = np.vecdot(rows, reach).real
        var[chosen] = -np.inf
        chosen.append(best := int(var.argmax()))
        reach -= np.outer(reach @ rows[best].conj(), reach[best] / (var[best] + noise_var))
    return np.array(chosen)


def information_gain(posterior: Recovery, candidates: Any, noise_var: float | None = None) -> Array:
    """For each candidate row of Φ, the nats that measuring it next is expected to gain."""
    covariance, noise = _belief(posterior, noise_var)
    rows = _rows(candidates, len(covariance))
    half = 1 if np.iscomplexobj(covariance) else 0.5
    return half * np.log1p(np.maximum(np.vecdot(rows, rows @ covariance).real, 0) / noise)


def choose_measurements(
    posterior: Recovery, candidates: Any, count: int = 1, noise_var: float | None = None
) -> Array:
    """The indices of the candidate rows to measure next, best first."""
    covariance, noise = _belief(posterior, noise_var)
    return _greedy(covariance, noise, _rows(candidates, len(covariance)), count)


def build_measurements(posterior: Recovery, count: int = 1) -> Array:
    """The best orthonormal rows to measure next, (count, N): the least known directions."""
    whole_number("count", count, 1)
    covariance = _belief(posterior, 1.0)[0]
    if count > (size := len(covariance)):
        raise InputError(f"count is {count}, but the signal has only {size} entries.")
    return (
        scipy.linalg.eigh(covariance, subset_by_index=(size - count, size - 1))[1][:, ::-1].conj().T
    )


def choose_pilots(calibration: Any, candidates: Any, count: int = 1) -> Array:
    """The indices of the candidate signals, in rows, that would tell a fitted `Calibration` most.

    It counts what pilots alone can tell: the scale and phase of the columns that none has used.
    """
    if not hasattr(calibration, "phi_var_"):
        raise InputError("calibration must be a Calibration that has been fitted.")
    phi, var = np.asarray(calibration.phi_), np.asarray(calibration.phi_var_)
    rows, noise = _rows(candidates, phi.shape[1]), calibration.noise_var_
    if calibration.gains_ is None:
        # Every sensor sees the same signal, so a typical one stands for them all.
        unscaled = (
            ~calibration.anchored_
            * (calibration.mismatch_ or 0.1)
            * squared(phi).mean(0)
            / len(phi)
        )
        return _greedy(np.diag(var.mean(0) + unscaled), noise, rows, count)
    _require_enough(rows, count)
    # A gain sees only its own sensor's output.
    seen = squared(rows @ phi.T / calibration.gains_) / noise
    gains_var = calibration.gains_var_.astype(float)
    chosen = list[int]()
    for _ in range(count):
        gain = np.log1p(seen * gains_var).sum(1)
        gain[chosen] = -np.inf
        chosen.append(int(gain.argmax()))
        gains_var = gains_var / (1 + seen[chosen[-1]] * gains_var)
    return np.array(chosen)
