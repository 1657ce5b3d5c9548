"""Result stores: zarr groups that xarray opens. `docs/store.md` describes the format."""

import os
import shutil
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from daskamp.arrays import Array
from daskamp.errors import InputError

FORMAT_VERSION = 1
_VERSION_KEY, _MEMBERS_KEY = "daskamp_format", "members"

PathLike = str | os.PathLike[str]


def _open_group(path: Path) -> zarr.Group | None:
    """The store at this path, if daskamp wrote it."""
    try:
        group = zarr.open_group(path, mode="r", use_consolidated=False)
    except (OSError, ValueError):
        return None
    return group if _VERSION_KEY in group.attrs else None


def local_output(path: PathLike) -> Path:
    """The absolute form of a path that can be written to, checked before any work is done."""
    if "://" in os.fspath(path):
        raise InputError(f"{path}: results can be written only to a local or mounted file system.")
    target = Path(path).expanduser().resolve()
    folder = next(parent for parent in (*target.parents, target) if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a folder open to writing.")
    return target


def check_output(path: PathLike, overwrite: bool, source: Any = None) -> Path:
    """Where a store may go: nowhere that holds anything, except one of ours when asked."""
    target = local_output(path)
    if isinstance(source, str | os.PathLike):
        origin = Path(source).expanduser().resolve()
        if origin.is_relative_to(target) or target.is_relative_to(origin):
            raise InputError(f"The output {path} overlaps the input {source}. Choose another path.")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return target
    group = _open_group(target)
    ours: Any = group.attrs.get(_MEMBERS_KEY, []) if group is not None else []
    if group is None or {entry.name for entry in target.iterdir()} - {"zarr.json", *ours}:
        raise InputError(
            f"{path} holds something other than a daskamp result. Choose another path."
        )
    if not overwrite:
        raise InputError(
            f"{path} already holds a result. Replace it with --overwrite (overwrite=True in "
            "Python), or choose another path."
        )
    return target


@contextmanager
def writing(path: PathLike, overwrite: bool, attrs: dict[str, Any]) -> Iterator[zarr.Group]:
    """A new group, which takes the place of `path` only once it is whole."""
    target = check_output(path, overwrite)
    staging = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}")
    try:
        group = zarr.open_group(staging / "new", mode="w-", zarr_format=3)
        yield group
        for name, array in group.members(max_depth=None):
            if isinstance(array, zarr.Array) and array.nchunks_initialized < array.nchunks:
                raise InputError(f"Parts of {name} never reached {path}: do the workers share it?")
        group.attrs.update({**attrs, _VERSION_KEY: FORMAT_VERSION, _MEMBERS_KEY: sorted(group)})
        _consolidate(staging / "new")
        if check_output(target, overwrite).exists():
            target.rename(staging / "old")
        (staging / "new").rename(target)
    finally:
        if (staging / "old").exists() and not target.exists():
            (staging / "old").rename(target)
        shutil.rmtree(staging, ignore_errors=True)


def _consolidate(path: Path) -> None:
    """Without this, xarray warns on opening the store."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(path)


def create(
    group: zarr.Group, name: str, like: Any, dimensions: tuple[str, ...], rows: int | None = None
) -> Any:
    """An empty array. With `rows` it is cut into chunks of that many, and compressed."""
    return group.create_array(
        name,
        shape=like.shape,
        dtype=like.dtype,
        chunks=(rows, *like.shape[1:]) if rows else like.shape,
        compressors=[ZstdCodec(level=1), Crc32cCodec()] if rows else [Crc32cCodec()],
        dimension_names=dimensions,
        fill_value=np.nan,  # a lost chunk must never read as zeros
    )


def put(group: zarr.Group, name: str, values: Array, dimensions: tuple[str, ...]) -> None:
    create(group, name, values, dimensions)[...] = values


def open_result(path: PathLike) -> zarr.Group:
    location = Path(path).expanduser()
    if not location.exists():
        raise InputError(f"{path} does not exist.")
    group = _open_group(location)
    if group is None:
        raise InputError(f"{path} is not a finished daskamp result.")
    if group.attrs[_VERSION_KEY] != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {group.attrs[_VERSION_KEY]}, and this daskamp reads only "
            f"version {FORMAT_VERSION}. Upgrade daskamp."
        )
    return group


def read(group: zarr.Group, name: str) -> Array:
    try:
        array: Any = group[name]
        values = np.asarray(array[...])
    except (KeyError, ValueError) as error:
        raise InputError(f"{group.store_path}: {name} is missing or damaged ({error}).") from None
    if np.isnan(values).any():
        raise InputError(f"{group.store_path}: a chunk of {name} is missing.")
    return values
