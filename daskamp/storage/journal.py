"""Checkpoints: named records in a folder, each whole or absent, and checked when it is read."""

import io
import pickle
import zlib
from collections.abc import Callable
from time import perf_counter
from typing import Any

from daskamp.errors import InputError
from daskamp.solvers.pool import Pool
from daskamp.storage.folders import Folder

_LEAST_INTERVAL = 0.25  # seconds
_TIME_SHARE = 0.03  # that checkpoints may take

_OURS = tuple(f"daskamp.{name}." for name in ("solvers", "priors", "channels", "operators"))
_OTHERS = {
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("builtins", "complex"),
    ("builtins", "slice"),
}


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        return value.position if isinstance(value, Pool) else None


class _Unpickler(pickle.Unpickler):
    """Builds arrays and the solvers' own classes only, so that a record cannot run code."""

    pool: Any

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _OTHERS:
            return super().find_class(module, name)
        if module.startswith(_OURS) and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"it names {module}.{name}")

    def persistent_load(self, position: Any) -> Pool:
        self.pool.position = position
        return self.pool


class Journal:
    """With no folder, it keeps nothing."""

    def __init__(
        self, folder: Folder | None = None, check: Callable[[], None] | None = None
    ) -> None:
        self.folder, self._check = folder, check
        self._names = folder.names() if folder else set()
        self._next = perf_counter() + _LEAST_INTERVAL
        self.resumed = bool(self._names)

    @property
    def due(self) -> bool:
        """Whether the work since the last record is worth another."""
        return self.folder is not None and perf_counter() > self._next

    def save(self, name: str, value: Any) -> None:
        """A pool is saved as its position alone."""
        if self.folder is None:
            return
        started, buffer = perf_counter(), io.BytesIO()
        if self._check:
            self._check()
        _Pickler(buffer, protocol=4).dump(value)
        buffer.write(zlib.crc32(buffer.getbuffer()).to_bytes(4))
        (self.folder / name).write(buffer.getvalue())
        self._names.add(name)
        self._next = perf_counter() + max(_LEAST_INTERVAL, (perf_counter() - started) / _TIME_SHARE)

    def load(self, name: str, pool: Pool | None = None) -> Any:
        """None if there is no such record. `pool` is moved to the position that was saved."""
        if self.folder is None or name not in self._names:
            return None
        content = (self.folder / name).read() or b""
        try:
            if zlib.crc32(memoryview(content)[:-4]).to_bytes(4) != content[-4:]:
                raise pickle.UnpicklingError("its checksum is wrong")
            reader = _Unpickler(io.BytesIO(content))
            reader.pool = pool
            return reader.load()
        except (pickle.UnpicklingError, AttributeError, ImportError) as error:
            raise InputError(
                f"The checkpoint {self.folder / name} is damaged: {error}. Delete it, and that "
                "part of the work will be done again."
            ) from None

    def remembered(self, name: str, make: Callable[[], Any]) -> Any:
        if (value := self.load(name)) is None:
            self.save(name, value := make())
        return value
