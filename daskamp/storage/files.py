"""From a path to the arrays that it names: one file, a name within one, a folder or a pattern."""

import glob
import re
import zipfile
import zlib
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import zarr

from daskamp.errors import InputError
from daskamp.storage.folders import Folder, PathLike
from daskamp.storage.formats.base import Opened
from daskamp.storage.formats.zarrs import zarr_array
from daskamp.storage.results import WORK, finished_group, reachable

_PICTURES = "png jpg jpeg tif tiff bmp gif webp pgm ppm"
# Each reader, as module and function, with its endings. Modules load only when they are needed.
_READERS = {
    ending: reader
    for reader, endings in {
        "numpy_files.npy": "npy",
        "numpy_files.npz": "npz",
        "matlab.mat": "mat",
        "matlab.matrix_market": "mtx",
        "hdf5.hdf5": "h5 hdf5 hdf he5",
        "netcdf.netcdf": "nc nc4 cdf",
        "tables.delimited": "csv tsv tab txt dat asc",
        "tables.parquet": "parquet parq pq",
        "pictures.picture": _PICTURES,
    }.items()
    for ending in endings.split()
}
_ZARR_MARKS = "zarr.json", ".zarray", ".zgroup"
_NOTES = re.compile(r"[._~]|(read_?me|licen[cs]e|notes?)\b", re.IGNORECASE)


def reader_of(path: PathLike) -> str | None:
    name = re.sub(r"\.(gz|bz2)$", "", Path(path).name.lower())
    return _READERS.get(name.rpartition(".")[2]) if "." in name else None


def located(source: PathLike) -> tuple[list[Folder], str]:
    """The files or stores that a path stands for, in order, and the name of an array in each."""
    folder = Folder.at(source)
    if not folder.local:
        if not folder.location.startswith("http") and not reachable(folder):  # which lists nothing
            raise InputError(f"{source} does not exist.")
        return [folder], ""
    path = Path(folder.location)
    if path.is_dir():
        return [folder] if _is_store(path) else _in_order(source, list(path.iterdir())), ""
    for outer in path, *path.parents:
        name = path.relative_to(outer).as_posix() if outer != path else ""
        if outer.is_file() and (not name or reader_of(outer)):
            return [Folder(str(outer))], name
        if not outer.exists() and (found := glob.glob(str(outer), recursive=True)):
            if name and not any(map(reader_of, found)):
                break
            return _in_order(source, list(map(Path, found))), name
    raise InputError(f"{source} does not exist.")


def _is_store(path: Path) -> bool:
    return any((path / mark).exists() for mark in (*_ZARR_MARKS, WORK))


def _holds_data(path: Path) -> bool:
    """A result may lie among the data that it came from."""
    if not _is_store(path) or (path / WORK).exists():
        return False
    return (result := finished_group(Folder(str(path)))) is None or "data" in result


def _in_order(source: PathLike, paths: list[Path]) -> list[Folder]:
    """The data among these paths, with 2 before 10."""
    kinds = {
        path: "zarr" if path.is_dir() else reader_of(path)
        for path in paths
        if not _NOTES.match(path.name) and (path.is_file() or _holds_data(path))
    }
    found = [path for path, kind in kinds.items() if kind]
    if not found:
        raise InputError(f"{source} holds no file that daskamp reads. {_known()}")
    if len({kinds[path] for path in found}) > 1:
        endings = sorted({path.suffix for path in found})
        raise InputError(
            f"{source} holds files of several kinds ({', '.join(endings)}). Give a pattern, in "
            f"quotes, such as '{found[0].parent}/*{endings[0]}'."
        )
    found.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)))
    return [Folder(str(path)) for path in found]


def _known() -> str:
    return f"It reads zarr stores, and files that end in {', '.join(sorted(_READERS))}."


def open_file(folder: Folder, name: str = "", **text: Any) -> Opened:
    """`text` holds the options of delimited text."""
    path, reader = Path(folder.location), reader_of(folder.location)
    if folder.local and path.is_file():
        if reader is None:
            raise InputError(f"{path} is not a kind of file that daskamp reads. {_known()}")
        module, function = reader.split(".")
        read = getattr(import_module(f"daskamp.storage.formats.{module}"), function)
        try:
            return (partial(read, **text) if function == "delimited" else read)(path, name)
        except InputError:
            raise
        except (
            OSError,
            ValueError,
            EOFError,
            LookupError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"{path} cannot be read as a {path.suffix} file: {error}") from None
    if reader and not folder.local:
        raise InputError(
            f"{folder}: only zarr stores are read from a URL. Download the file first."
        )
    try:
        node = zarr.open(folder.store, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} is not a whole zarr store ({error}).") from None
    return zarr_array(node, None if folder.location.startswith("http") else folder)
