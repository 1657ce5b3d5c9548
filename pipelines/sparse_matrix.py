"""The error by iteration on a sparse matrix, where AMP fails and belief propagation does not."""

import warnings

import numpy as np
import scipy.sparse
from figures import chart, options, save
from state_evolution import DELTA, errors, predicted

import daskamp

given, rng = options(__doc__, trials=6)
n, m, per_column, iterations = 2000, round(DELTA * 2000), 3, 50
rows = np.argsort(rng.random((n, m)), 1)[:, :per_column].ravel()
values = rng.choice([-1, 1], len(rows)) / per_column**0.5
phi = scipy.sparse.csr_array((values, (rows, np.repeat(np.arange(n), per_column))), (m, n))

axes = chart(f"{per_column} non-zeros a column, {m} × {n:,}", "iteration", "error, dB")
axes.plot(predicted(iterations), "0.5", label="state evolution, for a dense matrix")
for label, method, damping in (
    ("GAMP", "gamp", 1),
    ("damped GAMP", "gamp", 0.5),
    ("belief propagation", "bp", 0.8),
):
    with warnings.catch_warnings(action="ignore", category=daskamp.ConvergenceWarning):
        found = errors(
            np.random.default_rng([given.seed, 2]), phi, given.trials, method, damping, iterations
        )
    axes.plot(found, ".-", label=label)
    print(f"{label}: {found[-1]:.1f} dB")
save(axes, given.output)
