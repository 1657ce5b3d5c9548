"""What a recovery says of its signals, from a bounded set of them."""

from typing import Any

import dask
import numpy as np

from daskamp.arrays import energy
from daskamp.reports.residuals import clear_use, spread_rows


class Signals:
    def __init__(self, found: Any) -> None:
        mean, var = (part.reshape(-1, part.shape[-1]) for part in found)
        self.length, self.entries = mean.shape
        self.numbers, flags = spread_rows(mean.shape), found.failed.reshape(-1)
        # Every flag of a recovery that has not been run yet would cost the whole recovery.
        pending = dask.is_dask_collection(flags) and found._origin is not None
        flagged = self.numbers if pending else slice(None)
        self.mean, self.var, flags = dask.compute(
            mean[self.numbers], var[self.numbers], flags[flagged]
        )
        self.failed = self.numbers[flags] if pending else np.flatnonzero(flags)
        self.checked = len(flags)
        doubt = self.var.sum(1, dtype=float)
        # As a share of each signal's expected length.
        self.error = np.sqrt(doubt / np.maximum(doubt + energy(self.mean, 1), 1e-300))
        self.use = clear_use(self.mean, self.var)
        sound = ~np.isin(self.numbers, self.failed)
        sound |= not sound.any()
        total = doubt[sound].sum() + energy(self.mean[sound], 1).sum(dtype=float)
        self.overall_error = float(np.sqrt(doubt[sound].sum() / max(total, 1e-300)))
