"""An output path from claim to commit. Its root `zarr.json` comes last, and marks it finished."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zarr

from daskamp.errors import InputError
from daskamp.storage.blocks import missing_chunk
from daskamp.storage.folders import Folder, PathLike
from daskamp.storage.journal import Journal
from daskamp.storage.locks import locked
from daskamp.storage.results import (
    FORMAT_VERSION,
    GROUPS,
    MEMBERS_KEY,
    VERSION_KEY,
    WORK,
    finished_group,
    reachable,
)

_ROOT = "zarr.json"
_FILE_ENDINGS = ".npy", ".npz", ".mat", ".csv", ".h5", ".nc", ".parquet"
_SIDES = "row", "column"
_WITH_VARIANCE = [
    *("components", "mean", "codes", "gains", "nominal", "coefficients"),
    *(f"{side}_{part}" for side in _SIDES for part in ("factors", "offsets")),
]
_MEMBERS = {
    *GROUPS,
    *("anchored", "failed", "seen", "data", "sample", "feature"),
    *(side + suffix for side in _SIDES for suffix in ("", "_counts", "_noise")),
    *(name + suffix for name in _WITH_VARIANCE for suffix in ("", "_var")),
}


def local_output(path: PathLike) -> Path:
    """The absolute form of a path that can be written to, checked before any work is done."""
    target = Path(path).expanduser().resolve()
    folder = next(parent for parent in (*target.parents, target) if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a folder open to writing.")
    return target


class Output:
    """Where a result may go: nowhere that holds anything, except one of ours when asked."""

    def __init__(
        self, path: PathLike, overwrite: bool, inputs: Iterable[Folder | None] = ()
    ) -> None:
        self.folder, self._overwrite = Folder.at(path), overwrite
        self.work = self.folder / WORK
        if Path(self.folder.location).suffix.lower() in _FILE_ENDINGS:
            raise InputError(
                f"{path}: a result is a zarr store, such as model.zarr. `daskamp export` then "
                "writes it as .npz, .mat or .csv."
            )
        if self.folder.local:
            local_output(self.folder.location)
        elif self.folder.location.startswith("http"):
            raise InputError(f"{path}: results cannot be written over HTTP.")
        for source in filter(None, inputs):
            if source.holds(self.folder) or self.folder.holds(source):
                raise InputError(
                    f"The output {path} overlaps the input {source}. Choose another path."
                )
        self._check()

    def _check(self) -> bool:
        """Whether it holds a finished result."""
        if not reachable(self.folder):
            return False
        names = {name for name in self.folder.names() if not name.endswith(".partial")}
        group: Any = finished_group(self.folder)
        ours = {WORK} if group is None else {WORK, _ROOT, *group.attrs.get(MEMBERS_KEY, [])}
        if names - ours - (_MEMBERS if WORK in names else set()):
            raise InputError(
                f"{self.folder} holds something other than a daskamp result. Choose another path."
            )
        if group is not None and not self._overwrite and not (self.work / "complete").exists():
            raise InputError(
                f"{self.folder} already holds a result. Replace it with --overwrite "
                "(overwrite=True in Python), or choose another path."
            )
        return group is not None

    def produce(
        self, job: dict[str, Any] | None, write: Callable[[Journal], dict[str, Any]],
        note: Callable[[str], Any] = len,
    ) -> None:  # fmt: skip
        """`write` puts the members in `members`, and returns the store's attributes.

        The same `job` is resumed, and another is refused. With None, nothing is kept to resume.
        """
        with self._claimed(json.loads(json.dumps(job))) as journal:
            if journal.resumed:
                note(f"Resuming the unfinished run in {self.folder}")
            if not self._complete:
                self._seal(write(journal))
            self._commit()

    @contextmanager
    def _claimed(self, job: dict[str, Any] | None) -> Iterator[Journal]:
        existed, ended = self.folder.exists(), False
        try:
            with locked(self.work / "locks", self.folder) as self._still_ours:
                self._begin(job)
                journal = Journal(self.work / "checkpoints", self._still_ours)
                try:
                    yield journal
                    ended = True
                finally:
                    if ended or not (
                        self._complete or (self.work / "checkpoints").names() - {"plan"}
                    ):
                        self._clear()
        finally:
            for folder in self.work / "locks", self.work, *[self.folder] * (not existed):
                folder.remove_if_empty()

    def _begin(self, job: dict[str, Any] | None) -> None:
        replacing, record = self._check(), (self.work / "job").read()
        earlier = json.loads(record or "{}")
        if earlier.get("job") is None or earlier["job"] != job:
            if earlier.get("job") and not self._overwrite:
                raise InputError(
                    f"{self.folder} holds an unfinished run, which cannot be resumed: "
                    f"{_changes(earlier['job'], job)}. Undo that to resume it, or start again with "
                    "--overwrite (overwrite=True in Python)."
                )
            self._clear()
            # What is replaced stays whole until the new result is. Renames are cheap only locally.
            earlier = {"job": job, "aside": replacing or (job is None and self.folder.local)}
            (self.work / "job").write(json.dumps(earlier).encode())
        self.members = self.work / "result" if earlier["aside"] else self.folder

    def _clear(self) -> None:
        """Remove all unfinished work."""
        self._still_ours()
        for name in "job", "complete":
            (self.work / name).remove()
        if not (self.folder / _ROOT).exists():
            for name in self.folder.names() & _MEMBERS:
                (self.folder / name).remove()
        for name in self.work.names() - {"locks"}:
            (self.work / name).remove()

    @property
    def _complete(self) -> bool:
        """Whether all the members are written, so that only the commit is left."""
        return (self.work / "complete").exists()

    def _seal(self, attrs: dict[str, Any]) -> None:
        """Check the members, and note that they are all there."""
        names = sorted(self.members.names() & _MEMBERS)
        for name in set(names) - GROUPS:
            folder = self.members / name
            if lost := missing_chunk(
                folder, zarr.open_array(folder.store, mode="r", zarr_format=3)
            ):
                raise InputError(f"{lost} was never written: do the workers share that folder?")
        for name in filter(lambda name: name.endswith(".partial"), self.members.files()):
            (self.members / name).remove()  # left by a writer that was killed
        attrs = {**attrs, VERSION_KEY: FORMAT_VERSION, MEMBERS_KEY: names}
        (self.work / "complete").write(json.dumps(attrs).encode())

    def _commit(self) -> None:
        """Each step can be repeated, so a run that is killed here resumes too."""
        self._still_ours()
        (self.folder / _ROOT).remove()
        if self.members != self.folder:
            if not (self.work / "cleared").exists():
                for name in self.folder.names() & _MEMBERS:
                    (self.folder / name).remove()
                (self.work / "cleared").touch()
            for name in self.members.files():
                (self.members / name).move(self.folder / name)
        attrs = json.loads((self.work / "complete").read() or b"")
        zarr.open_group(self.folder.store, mode="a", zarr_format=3, attributes=attrs)
        with warnings.catch_warnings():  # without consolidation, xarray warns on opening the store
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not|Object at")
            zarr.consolidate_metadata(self.folder.store)


def _changes(before: dict[str, Any], now: dict[str, Any] | None) -> str:
    if now is None:
        return "a model is being saved over it"
    changed = sorted(
        name for name in before.keys() | now.keys() if before.get(name) != now.get(name)
    )
    return "; ".join(
        f"{name} has changed"
        if any(len(str(job.get(name))) > 30 for job in (before, now))
        else f"{name} has changed from {before.get(name)} to {now.get(name)}"
        for name in changed
    )
