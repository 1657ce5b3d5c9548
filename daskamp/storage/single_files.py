"""Outputs that are one file: where they may go, and writing them all at once or not at all."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from daskamp.errors import InputError
from daskamp.storage.folders import Folder, PathLike
from daskamp.storage.outputs import local_output

_FORMULA = r"^(\s*[-=+@]|[\t\r])"


def checked_file(
    path: PathLike, endings: Sequence[str] | None, overwrite: bool, others: Iterable[Folder]
) -> Path:
    """Where a file may go, checked before any work. `others` are the job's other paths."""
    target = local_output(path)
    if endings and target.suffix.lower() not in endings:
        raise InputError(f"{path} must end in {' or '.join(endings)}.")
    for other in others:
        linked = (
            target.exists() and Path(other.location).exists() and target.samefile(other.location)
        )
        if linked or other.holds(Folder.at(target)):
            raise InputError(
                f"The output {path} is the input or another output, or lies within it: {other}. "
                "Choose another path."
            )
    if target.is_dir():
        raise InputError(f"{path} is a folder. Choose another path.")
    if target.exists() and not overwrite:
        raise InputError(
            f"{path} exists. Replace it with --overwrite (overwrite=True in Python), or choose "
            "another path."
        )
    return target


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)


def write_sheet(path: Path, frames: Iterable[Any]) -> None:
    """As CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    with drafted(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for number, frame in enumerate(frames):
            safe = frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))
            safe = safe.replace(_FORMULA, r"'\1", regex=True)
            safe.columns = (
                safe.columns.astype(object).to_series().replace(_FORMULA, r"'\1", regex=True)
            )
            safe.to_csv(file, index=False, header=not number)
