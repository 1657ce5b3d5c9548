"""CSV files that daskamp writes, which a spreadsheet can open without running anything."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from daskamp.errors import InputError
from daskamp.storage.folders import Folder, PathLike
from daskamp.storage.outputs import local_output


def sheet_path(path: PathLike, overwrite: bool, others: Iterable[Folder]) -> Path:
    """Where a sheet may go, checked before any work. `others` are the job's other paths."""
    target = local_output(path)
    for other in others:
        if other.holds(Folder.at(target)):
            raise InputError(f"The output {path} overlaps {other}. Choose another path.")
    if target.is_dir() or (target.exists() and target.suffix.lower() != ".csv"):
        raise InputError(f"{path} holds something other than a CSV file. Choose another path.")
    if target.exists() and not overwrite:
        raise InputError(f"{path} already exists. Replace it with --overwrite, or choose another.")
    return target


def write_sheet(path: Path, frames: Iterable[Any]) -> None:
    """All at once or not at all. Text that would be a formula gets an apostrophe before it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        with (draft := Path(folder, path.name)).open("w", encoding="utf-8", newline="") as file:
            for number, frame in enumerate(frames):
                text = {
                    name: column.str.replace(r"^(\s*[-=+@]|[\t\r])", r"'\1", regex=True)
                    for name, column in frame.items()
                    if not pd.api.types.is_numeric_dtype(column)
                }
                frame.assign(**text).to_csv(file, index=False, header=not number)
        draft.replace(path)
