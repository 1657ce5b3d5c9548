"""Relaxed belief propagation: a message along each non-zero of Φ.

AMP expands these messages about their averages, which holds only if each entry of Φ matters little.
"""

from collections.abc import Generator

import numpy as np
import scipy.sparse

from daskamp.arrays import Array, squared
from daskamp.channels import Channel
from daskamp.channels.noisy import Additive
from daskamp.solvers.recovery.iterative import Cavities, Iterative
from daskamp.solvers.recovery.method import Beliefs, Sensing, laid_flat

_ROUNDING = 1e-13  # of a sum, which is all that is left when its one large term is taken out


class BeliefPropagation(Iterative):
    name, steps, dampings = "bp", 200, (0.8, 0.4)

    def __init__(self, sensing: Sensing) -> None:
        super().__init__(sensing)
        edges = scipy.sparse.coo_array(self.phi.given if self.phi.explicit else self.phi.dense)
        self.rows, self.columns = edges.coords
        self.values = edges.data.astype(np.result_type(edges.data, float))[:, None]
        self.by_row, self.by_column = (
            scipy.sparse.csr_array(
                (np.ones(edges.nnz), (index, np.arange(edges.nnz))), (size, edges.nnz)
            )
            for index, size in zip(edges.coords, edges.shape, strict=True)
        )

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        if not (sensing.phi.explicit or sensing.phi.writable):
            return "it needs the entries of phi"
        if not beliefs.prior.separable:
            return "it needs a prior that treats each atom alone"
        return super().objection(sensing, beliefs)

    @property
    def flops(self) -> float:
        return 1e5 * len(self.values)

    @property
    def tile(self) -> int:
        return int(np.clip(2**16 // len(self.values), 1, 64))

    def _cavities(
        self, y: Array, beliefs: Beliefs, damping: float
    ) -> Generator[Cavities, Beliefs, None]:
        rows, columns, a, power = self.rows, self.columns, self.values, squared(self.values)
        mean, var = self._first(y, beliefs)
        x, x_var, seen, vague = mean[columns], var[columns], y[rows], 1e-12 / var
        while True:
            term, doubt = a * x, power * x_var
            p = self.by_row @ term
            p_var = self.by_row @ doubt + self.sensing.blur(squared(mean) + var)
            others = np.maximum(p_var[rows] - doubt, _ROUNDING * p_var[rows])
            s, s_var = _message(
                beliefs.channel.part(rows), p[rows] - term, others, term, doubt, seen
            )
            precision, pull = power * s_var, a.conj() * s
            total, total_pull = self.by_column @ precision + vague, self.by_column @ pull
            beliefs = yield Cavities(total_pull / total, 1 / total, p, p_var)
            if self.sensing.phi_var is not None:
                mean, var = laid_flat(beliefs.prior, y.shape[1]).posterior(
                    total_pull / total, 1 / total
                )
            rest = np.maximum(total[columns] - precision, _ROUNDING * total[columns])
            prior = laid_flat(beliefs.prior.part(columns), y.shape[1])
            new, new_var = prior.posterior((total_pull[columns] - pull) / rest, 1 / rest)
            x, x_var = x + damping * (new - x), x_var + damping * (new_var - x_var)


def _message(
    channel: Channel, p: Array, p_var: Array, term: Array, doubt: Array, y: Array
) -> tuple[Array, Array]:
    """What y says of one term of its sum, as a Gaussian. `p` is the sum of the other terms."""
    if isinstance(channel, Additive):
        return channel.seen_output(p, p_var, y)
    # Matched where the term is believed to lie.
    s, s_var = channel.seen_output(p + term, p_var + doubt, y)
    s_var = np.maximum(s_var, 0)
    kept = np.maximum(1 - doubt * s_var, 1e-9)
    return (s + s_var * term) / kept, s_var / kept
