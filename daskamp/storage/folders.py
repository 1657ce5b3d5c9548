"""A folder on a local disk or an object store, with the few operations that a result needs."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from daskamp.errors import InputError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Folder:
    location: str  # a URL or an absolute path: workers have other working directories

    @classmethod
    def at(cls, path: PathLike) -> "Folder":
        text = os.fspath(path).removeprefix("file://")
        if "://" not in text:
            return cls(str(Path(text).expanduser().resolve()))
        if set(text) & set("*?["):  # fsspec would take it for a pattern, even when deleting
            raise InputError(f"{text}: a URL cannot hold *, ? or [.")
        return cls(text.rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}")

    def __str__(self) -> str:
        return self.location

    @property
    def local(self) -> bool:
        return "://" not in self.location

    @property
    def store(self) -> Path | str:
        """What zarr opens."""
        return Path(self.location) if self.local else self.location

    @property
    def _fs(self) -> Any:
        if self.local:
            return fsspec.filesystem("file", auto_mkdir=True)
        # Other processes write here too, so a listing must never come from a cache.
        return fsspec.filesystem(self.location.partition("://")[0], use_listings_cache=False)

    def holds(self, other: "Folder") -> bool:
        return f"{other}/".startswith(f"{self.location.rstrip('/')}/")

    def exists(self) -> bool:
        return bool(self._fs.exists(self.location))

    def names(self) -> set[str]:
        """What lies directly in it. A file lists itself."""
        try:
            paths = self._fs.ls(self.location, detail=False)
        except FileNotFoundError:
            return set()
        return {path.rpartition("/")[2] for path in paths} - {""}

    def files(self) -> dict[str, dict[str, Any]]:
        """Every file below it, by relative path, with what the file system says of it."""
        root = self._fs._strip_protocol(self.location)
        found = self._fs.find(self.location, detail=True)
        return {path[len(root) + 1 :]: found[path] for path in sorted(found)}

    def modified(self) -> float:
        return float(self._fs.modified(self.location).timestamp())

    def read(self) -> bytes | None:
        try:
            return bytes(self._fs.cat_file(self.location))
        except FileNotFoundError:
            return None

    def touch(self) -> None:
        self._fs.pipe_file(self.location, b"")

    def write(self, content: bytes) -> None:
        """All at once or not at all."""
        draft = Folder(f"{self}.partial") if self.local else self
        self._fs.pipe_file(draft.location, content)
        if self.local:
            draft.move(self)

    def move(self, target: "Folder") -> None:
        if self.local:
            os.renames(self.location, target.location)
        else:
            self._fs.cp_file(self.location, target.location)
            self._fs.rm_file(self.location)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm(self.location, recursive=True)

    def remove_if_empty(self) -> None:
        if self.local:
            with suppress(OSError):
                os.rmdir(self.location)
