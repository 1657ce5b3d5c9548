"""A bounded, uniform sample of a stream of rows."""

import numpy as np

from daskamp.arrays import Array


class Reservoir:
    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self.capacity, self.rng = capacity, rng
        self.seen = 0
        self._parts: list[Array] = []

    @property
    def rows(self) -> Array:
        if len(self._parts) > 1:
            self._parts = [np.vstack(self._parts)]
        return self._parts[0]

    def add(self, rows: Array) -> None:
        room = max(self.capacity - self.seen, 0)
        if room:
            self._parts.append(rows[:room].copy())
        later = rows[room:]
        self.seen += len(rows)
        if len(later):
            slots = self.rng.integers(np.arange(self.seen - len(later), self.seen) + 1)
            self.rows[slots[slots < self.capacity]] = later[slots < self.capacity]
