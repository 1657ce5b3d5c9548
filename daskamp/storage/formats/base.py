"""What the readers share: what they return, how they choose among arrays, and their size limit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dask.utils import format_bytes

from daskamp.errors import InputError
from daskamp.storage.labels import Axis

MOST_WHOLE = 2**31  # bytes, of an array that its format can only give whole


class Opened(NamedTuple):
    """`array` is NumPy, sparse, or has a shape and a type and reads what slices ask of it."""

    array: Any
    axes: tuple[Axis, ...] | None = None
    is_picture: bool = False


def chosen(path: Any, shapes: Mapping[str, tuple[int, ...]], name: str) -> str:
    """The array that was named; or the only matrix; or failing any, the only vector."""
    held = ", ".join(f"{each} {shape}" for each, shape in sorted(shapes.items())[:40]) or "none"
    if name in shapes:
        return name
    if name:
        raise InputError(f"{path} has no array of numbers named {name!r}. Its arrays: {held}.")
    ranks = {each: min(sum(side > 1 for side in shape), 2) for each, shape in shapes.items()}
    found = [each for each, rank in ranks.items() if rank == max(ranks.values())]
    if len(found) != 1:
        raise InputError(
            f"{path} holds {len(found)} arrays of numbers that could be meant. Add the name of one "
            f"to the path, as in {path}/{min(found, default='NAME')}. Its arrays: {held}."
        )
    return found[0]


def require_small(path: Any, size: float, way_out: str) -> None:
    if size > MOST_WHOLE:
        raise InputError(
            f"{path} would take {format_bytes(int(size))} of memory, and its format is read whole, "
            f"up to {format_bytes(MOST_WHOLE)}. {way_out}."
        )
