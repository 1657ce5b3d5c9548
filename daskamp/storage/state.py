"""A solver's state: in memory while it is small, and otherwise zarr arrays that workers share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.solvers.contract import Layout
from daskamp.storage.blocks import Blocks
from daskamp.storage.folders import Folder


class MemoryState:
    shared = False

    def __init__(self) -> None:
        self.contents: dict[str, Any] = {}

    def prepare(self, writes: Mapping[str, Layout]) -> None:
        self.contents.update({name: {} for name in writes})

    def drop(self, obsolete: Callable[[str], bool]) -> None:
        self.contents = {name: held for name, held in self.contents.items() if not obsolete(name)}

    def get(self, name: str, row: int, column: int) -> Array:
        return self.contents[name][row, column]

    def put(self, name: str, row: int, column: int, block: Array) -> None:
        self.contents[name][row, column] = np.ascontiguousarray(block)

    def snapshot(self) -> dict[str, Any]:
        return self.contents

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.contents = snapshot


class StoredState:
    shared = True

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._layouts: dict[str, Layout] = {}
        self._open: dict[str, Blocks] = {}

    def prepare(self, writes: Mapping[str, Layout]) -> None:
        """Before each sweep, on the client, so that no task creates or opens an array."""
        self._layouts.update(writes)
        for name in self._layouts.keys() - self._open.keys():
            self._open[name] = Blocks(self.folder / name, self._layouts[name])

    def drop(self, obsolete: Callable[[str], bool]) -> None:
        for name in list(filter(obsolete, self._layouts)):
            del self._layouts[name]
            self._open.pop(name, None)
            (self.folder / name).remove()

    def get(self, name: str, row: int, column: int) -> Array:
        return self._open[name].get(row, column)

    def put(self, name: str, row: int, column: int, block: Array) -> None:
        self._open[name].put(row, column, block)

    def snapshot(self) -> dict[str, Layout]:
        return self._layouts

    def restore(self, snapshot: dict[str, Layout]) -> None:
        self._layouts = snapshot
