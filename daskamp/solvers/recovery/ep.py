"""Expectation propagation with a full covariance: slow, and indifferent to the form of Φ.

Each x and each y is replaced by a Gaussian site, and the Gaussian model is solved exactly.
"""

from collections.abc import Generator
from typing import Any

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, energy, squared
from daskamp.channels.noisy import Additive
from daskamp.errors import InputError
from daskamp.solvers.recovery.iterative import Cavities, Iterative
from daskamp.solvers.recovery.method import Beliefs, Sensing, laid_flat

MOST_FLOPS = 2e10  # of a step
_MOST_COVARIED = 2**13
_WIDEST = 1e5  # a site's variance over its cavity's, beyond which the cavity is lost in rounding


def step_flops(sensing: Sensing) -> float:
    features, atoms = sensing.phi.shape
    return 2.0 * features**2 * (atoms + features / 3) * (4 if sensing.phi.dtype.kind == "c" else 1)


def site(r: Array, r_var: Array, mean: Array, var: Array, widest: Any) -> tuple[Array, Array]:
    """The Gaussian that turns a cavity into this mean and, as far as is safe, this variance."""
    width = np.minimum(r_var * var / np.maximum(r_var - var, r_var / _WIDEST), widest)
    # Where x is in doubt, a wide site would lie far out, and upset the columns like this one.
    width = np.minimum(width, 6 * r_var**2 / np.maximum(squared(mean - r), 1e-6 * r_var))
    width = np.maximum(width, 1e-12 * np.minimum(r_var, widest))
    return mean + width * (mean - r) / r_var, width


class ExpectationPropagation(Iterative):
    name, steps, dampings = "ep", 120, (0.7, 0.3)

    def __init__(self, sensing: Sensing) -> None:
        super().__init__(sensing)
        self.matrix = np.asfortranarray(self.phi.dense, np.result_type(self.phi.dtype, float))

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        if not sensing.phi.writable or step_flops(sensing) > MOST_FLOPS:
            return "phi is too large for it"
        return super().objection(sensing, beliefs)

    @property
    def flops(self) -> float:
        return 80 * step_flops(self.sensing)

    @property
    def tile(self) -> int:
        return 1

    def _exact(self, x: Array, x_var: Array, y: Array, y_var: Array) -> tuple[Array, ...]:
        """The cavities of one sample, from its sites."""
        phi, herk = self.matrix, "herk" if np.iscomplexobj(self.matrix) else "syrk"
        gram, multiply = scipy.linalg.get_blas_funcs((herk, "trmm"), (phi,))
        factorise, invert = scipy.linalg.get_lapack_funcs(("potrf", "trtri"), (phi,))
        covariance = gram(1.0, phi * np.sqrt(x_var), lower=True)
        y_var = np.maximum(y_var, 1e-12 * covariance.diagonal().real)
        covariance[np.diag_indices(len(y))] += y_var
        factor, trouble = factorise(covariance, lower=True, overwrite_a=True)
        inverse = invert(factor, lower=True, overwrite_c=True)[0] * (np.nan if trouble else 1)
        whitened, residual = multiply(1.0, inverse, phi, lower=True), inverse @ (y - phi @ x)
        q, c = np.maximum(energy(whitened, 0), 1e-12 / x_var), energy(inverse, 0)
        r, p = x + whitened.conj().T @ residual / q, y - inverse.conj().T @ residual / c
        return r, np.maximum(1 / q - x_var, 1e-9 / q), p, np.maximum(1 / c - y_var, 1e-12 / c)

    def _cavities(
        self, y: Array, beliefs: Beliefs, damping: float
    ) -> Generator[Cavities, Beliefs, None]:
        x, x_var = mean, var = self._first(y, beliefs)
        p, p_var = self.matrix @ x, squared(self.matrix) @ x_var + 1e-300
        seen: Any = None
        missing, unbounded = np.isnan(y), 1e4 * p_var
        while True:
            blur, channel = self.sensing.blur(squared(mean) + var), beliefs.channel
            if isinstance(channel, Additive):
                seen = np.where(missing, p, y), channel.column(p) + blur + 0 * p_var
            else:
                s, s_var = channel.seen_output(p, p_var + blur, y)
                s_var = np.maximum(s_var, 1e-2 / (p_var + blur + channel.noise_var))
                pull, precision = np.array([s + s_var * p, s_var]) / np.maximum(
                    1 - p_var * s_var, 1e-9
                )
                if seen is not None:
                    pull = damping * pull + (1 - damping) * seen[0] / seen[1]
                    precision = damping * precision + (1 - damping) / seen[1]
                seen = pull / precision.real, 1 / precision.real
            y_var = np.where(missing, unbounded, seen[1])
            columns = map(self._exact, x.T, x_var.T, seen[0].T, y_var.T)
            r, r_var, p, p_var = map(np.column_stack, zip(*columns, strict=True))
            beliefs = yield Cavities(r, r_var, p, p_var + blur, np.vstack([x_var, y_var]))
            mean, var = laid_flat(beliefs.prior, y.shape[1]).posterior(r, r_var)
            widest = self._first(y[:, :1], beliefs).var + squared(mean) + var
            new, new_var = site(r, r_var, mean, var, widest)
            x, x_var = x + damping * (new - x), x_var + damping * (new_var - x_var)


def covariance(sensing: Sensing, beliefs: Beliefs, y: Array) -> Array:
    """Of one sample's codes: that of the Gaussian sites, scaled to the marginal variances."""
    if objection := ExpectationPropagation.objection(sensing, beliefs) or (
        "N is too large" if sensing.phi.shape[1] > _MOST_COVARIED else None
    ):
        raise InputError(f"A covariance comes from expectation propagation, but {objection}.")
    method, y = ExpectationPropagation(sensing), y.astype(np.result_type(y, float))
    with np.errstate(all="ignore"):
        run = method.best_run(y, beliefs)
    var, (x_var, y_var) = run.var[:, 0], np.split(run.sites[:, 0], [len(run.var)])
    reach = method.matrix * x_var
    found = np.diag(x_var) - reach.conj().T @ np.linalg.solve(
        reach @ method.matrix.conj().T + np.diag(y_var), reach
    )
    scale = np.sqrt(var / np.maximum(found.diagonal().real, 1e-12 * x_var))
    return scale[:, None] * found * scale
