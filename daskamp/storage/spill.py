"""Lists of arrays that move to local files once they are too large to keep in memory."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from daskamp.arrays import Array

MOST_HELD = 2**26  # bytes


class Spill:
    def __init__(self, folder: Path) -> None:
        self._folder, self._held, self._files = folder, 0, 0
        self._parts: dict[Hashable, list[Sequence[Array]]] = defaultdict(list)
        self._written: dict[Hashable, tuple[Path, list[int]]] = {}

    def add(self, key: Hashable, arrays: Sequence[Array]) -> None:
        size = sum(array.nbytes for array in arrays)
        if self._held + size <= MOST_HELD:
            self._held += size
            self._parts[key].append(arrays)
            return
        self._files += 1
        path, lengths = self._written.setdefault(key, (self._folder / f"spill-{self._files}", []))
        lengths.append(len(arrays))
        with path.open("ab") as file:
            for array in arrays:
                np.save(file, array)

    def take(self, key: Hashable) -> list[Sequence[Array]]:
        """All that was added under this key, in any order, and only once."""
        parts = self._parts.pop(key, [])
        self._held -= sum(array.nbytes for arrays in parts for array in arrays)
        if key in self._written:
            path, lengths = self._written.pop(key)
            with path.open("rb") as file:
                parts += [[np.load(file) for _ in range(length)] for length in lengths]
            path.unlink()
        return parts
