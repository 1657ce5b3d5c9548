"""The zarr arrays that daskamp writes. Every chunk is written, by one task, with a checksum."""

from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.solvers.contract import Layout
from daskamp.storage.folders import Folder
from daskamp.storage.writing import write_chunk


def _filler(dtype: Any) -> Any:
    """What a lost chunk reads as, which must never be zeros."""
    return {"i": -1, "U": ""}.get(np.dtype(dtype).kind, np.nan)


def create(
    folder: Folder, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: Any,
    dimensions: tuple[str, ...] | None = None, compressed: bool = False,
) -> Any:  # fmt: skip
    """An array, with the chunks that an interrupted run wrote if they suit it."""
    config: Any = {"write_empty_chunks": True}  # a chunk that is absent has then been lost
    if (folder / "zarr.json").exists():
        earlier = zarr.open_array(folder.store, mode="r+", zarr_format=3)
        if (earlier.shape, earlier.chunks) == (shape, chunks):
            return earlier.with_config(config)
        folder.remove()
    return zarr.create_array(
        folder.store,
        shape=shape,
        dtype=dtype,
        chunks=chunks,
        compressors=[ZstdCodec(level=1)] * compressed + [Crc32cCodec()],
        dimension_names=dimensions,
        fill_value=_filler(dtype),
        config=config,
        zarr_format=3,
    )


class Blocks:
    """A matrix with one block in each chunk."""

    def __init__(
        self, folder: Folder, layout: Layout, dimensions: tuple[str, str] | None = None,
        compressed: bool = False,
    ) -> None:  # fmt: skip
        self.folder, self.layout = folder, layout
        self.array = create(folder, *layout, dimensions, compressed)

    def put(self, row: int, column: int, block: Array) -> None:
        write_chunk(self.array, self.layout.region(row, column), block)

    def get(self, row: int, column: int) -> Array:
        chunk = self.folder / f"c/{row}/{column}"
        try:
            block = np.asarray(self.array[self.layout.region(row, column)])
        except (RuntimeError, ValueError) as error:
            cause = f"is damaged ({error})"
        else:
            filled = np.array_equal(block[0, 0], _filler(block.dtype), equal_nan=True)
            if not filled or chunk.exists():
                return block
            cause = "is missing. If the workers do share that folder, it has been lost"
        raise InputError(f"The chunk {chunk} {cause}. Delete the output to start again.")

    def holds(self, row: int, column: int) -> bool:
        """Whether the chunk is there and whole."""
        try:
            return (self.folder / f"c/{row}/{column}").exists() and self.get(row, column).size > 0
        except InputError:
            return False


class Flags(Blocks):
    """A 0 or a 1 for each row, written and checked as the blocks of one column."""

    def __init__(self, folder: Folder, length: int, rows: int, dimension: str) -> None:
        self.folder, self._rows = folder, rows
        self.array = create(folder, (length,), (rows,), np.float32, (dimension,), compressed=True)

    def put(self, row: int, column: int, block: Array) -> None:
        write_chunk(self.array, slice(row * self._rows, (row + 1) * self._rows), block[:, 0])

    def holds(self, row: int, column: int) -> bool:
        try:
            return not np.isnan(self.array[row * self._rows])
        except (RuntimeError, ValueError):
            return False

    def count(self) -> int:
        step = max(2**24 // self._rows, 1) * self._rows
        starts = range(0, self.array.shape[0], step)
        return sum(int(np.count_nonzero(self.array[start : start + step])) for start in starts)


def missing_chunk(folder: Folder, array: Any) -> Folder | None:
    """The first chunk of the array that is not there, if there is one."""
    present = folder.files()
    names = ("/".join(["c", *map(str, index)]) for index in np.ndindex(array.cdata_shape))
    return next((folder / name for name in names if name not in present), None)
