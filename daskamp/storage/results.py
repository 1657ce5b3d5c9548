"""Result stores: zarr groups that xarray opens. `docs/store.md` describes the format."""

from typing import Any

import numpy as np
import zarr

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.extras import install_hint
from daskamp.storage.blocks import create, missing_chunk
from daskamp.storage.folders import Folder, PathLike

FORMAT_VERSION = 1
VERSION_KEY, MEMBERS_KEY = "daskamp_format", "members"
GROUPS = {"prior", "history"}  # among the members
WORK = ".unfinished"
MOST_LOADED = 2**26  # bytes; a larger array of several chunks is left in its store


def finished_group(folder: Folder) -> zarr.Group | None:
    """The store in this folder, if daskamp wrote it to the end."""
    try:
        group = zarr.open_group(folder.store, mode="r", use_consolidated=False)
    except (OSError, ValueError):
        return None
    return group if VERSION_KEY in group.attrs else None


def reachable(folder: Folder) -> bool:
    """Whether it exists. A remote store that cannot be asked is an error, with the reason."""
    try:
        return bool(folder.names()) or folder.exists()
    except NotADirectoryError:
        return False
    except ImportError as error:
        raise InputError(f"{folder}: {error}. {install_hint('remote')}") from None
    except Exception as error:  # each service's library has errors of its own
        raise InputError(f"{folder} cannot be reached: {error}") from None


def put(folder: Folder, values: Array, dimensions: tuple[str, ...]) -> None:
    """Objects are stored as text."""
    rows = MOST_LOADED // max(values.nbytes // max(len(np.atleast_1d(values)), 1), 1)
    sides = (min(side, rows) if axis == 0 else side for axis, side in enumerate(values.shape))
    chunks, dtype = tuple(max(side, 1) for side in sides), values.dtype
    create(folder, values.shape, chunks, str if dtype.kind == "O" else dtype, dimensions)[...] = (
        values
    )


def put_group(folder: Folder, **attributes: Any) -> None:
    """An empty one, in the place of any that an interrupted run left."""
    folder.remove()
    zarr.create_group(folder.store, zarr_format=3, attributes=attributes)


class Result:
    """A finished store."""

    def __init__(self, path: PathLike) -> None:
        self.folder = Folder.at(path)
        if not reachable(self.folder):
            raise InputError(f"{path} does not exist.")
        if (group := finished_group(self.folder)) is None:
            resumes = " Run its job again to finish it." * (self.folder / WORK).exists()
            raise InputError(f"{path} is not a finished daskamp result.{resumes}")
        if group.attrs[VERSION_KEY] != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {group.attrs[VERSION_KEY]}, and this daskamp reads "
                f"only version {FORMAT_VERSION}. Upgrade daskamp."
            )
        self.group = group
        self.attrs: Any = group.attrs

    def __contains__(self, name: str) -> bool:
        return name in self.attrs[MEMBERS_KEY]

    @property
    def arrays(self) -> list[str]:
        return [name for name in self.attrs[MEMBERS_KEY] if name not in GROUPS]

    @property
    def history(self) -> list[Any]:
        if "history" not in self.group:
            raise InputError(f"{self.folder}: history is missing.")
        sweeps: Any = self.group["history"].attrs["sweeps"]
        return list(sweeps)

    def whole(self, name: str) -> Any:
        """The array, once it is known to have all its chunks."""
        try:
            array: Any = self.group[name]
        except (KeyError, ValueError) as error:
            raise InputError(f"{self.folder}: {name} is missing or damaged ({error}).") from None
        if lost := missing_chunk(self.folder / name, array):
            raise InputError(f"{self.folder}: a chunk of {name} is missing: {lost}")
        return array

    def read(self, name: str) -> Any:
        """NumPy, or lazy dask if it is large."""
        array = self.whole(name)
        if array.nbytes > MOST_LOADED and array.nchunks > 1:
            import dask.array as da

            return da.from_array(array, array.chunks, name=False)
        values = np.empty(array.shape, array.dtype)
        for index in np.ndindex(array.cdata_shape):
            region = tuple(
                slice(n * size, (n + 1) * size) for n, size in zip(index, array.chunks, strict=True)
            )
            try:
                values[region] = array[region]
            except (RuntimeError, ValueError) as error:
                chunk = "/".join(["c", *map(str, index)])
                raise InputError(
                    f"{self.folder}: {name} is missing or damaged, in the chunk {chunk} ({error})."
                ) from None
        return values
