"""Atoms as pictures: which layout suits them, and the arrays to draw."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from daskamp.arrays import Array, unit_rows
from daskamp.errors import InputError

STYLES = ("tiles", "curves", "heatmap")
Shape = tuple[int, ...]


def layout(atoms: Array, style: str | None, shape: Any) -> tuple[str, Shape]:
    """The style and the shape of a tile: as given, or else as neighbouring features suggest."""
    features = atoms.shape[1]
    if style not in (None, *STYLES):
        raise InputError(f"style must be one of {', '.join(STYLES)}, not {style!r}.")
    if shape is not None:
        return style or "tiles", _checked(shape, atoms)
    square, few = _square(features, np.isrealobj(atoms)), unit_rows(atoms[:64])
    if style == "tiles" and not square:
        raise InputError(f"{features} features make no square tile. Give a shape, such as 8x12.")
    if style:
        return style, square
    # In a picture, the pixel below is more alike than one that is half a row along.
    if square and square[0] >= 4:
        pixel = features // square[0] ** 2
        below, along = (_likeness(few, pixel * lag) for lag in (square[0], square[0] // 2))
        if below > max(along, 0) + 0.15:
            return "tiles", square
    return "curves" if _likeness(few, 1) > 0.5 else "heatmap", square


def _square(features: int, real: bool) -> Shape:
    if (side := math.isqrt(features)) ** 2 == features:
        return side, side
    return (
        (side, side, 3) if real and 3 * (side := math.isqrt(features // 3)) ** 2 == features else ()
    )


def _likeness(atoms: Array, lag: int) -> float:
    overlap = np.vecdot(atoms[:, lag:], atoms[:, :-lag])
    return float(np.mean(abs(overlap) if np.iscomplexobj(atoms) else overlap))


def _checked(given: Any, atoms: Array) -> Shape:
    sides: Any = np.atleast_1d(given).tolist()
    if isinstance(given, str):
        parts = given.lower().replace("×", "x").split("x")
        sides = [int(part) if part.strip().isdecimal() else 0 for part in parts]
    whole = all(isinstance(side, Integral) and int(side) > 0 for side in sides)
    if not whole or len(sides) < 2 or sides[2:] not in ([], [3]):
        raise InputError(f"A shape is like 8x8, or 8x8x3 for colour, not {given!r}.")
    if math.prod(sides) != atoms.shape[1]:
        raise InputError(
            f"The shape {'x'.join(map(str, sides))} has {math.prod(sides):,} entries, but an atom "
            f"has {atoms.shape[1]:,}."
        )
    if len(sides) == 3 and np.iscomplexobj(atoms):
        raise InputError("Complex atoms have no colour: give a shape like 8x8.")
    return tuple(sides)


def at_full_scale(atoms: Array) -> Array:
    peak = np.abs(atoms).max(1, keepdims=True)
    return atoms / np.where(peak > 0, peak, 1)


def mosaic(atoms: Array, shape: Shape, aspect: float = 1) -> Array:
    """Each atom at its own full scale, row by row, with NaN between. `aspect` is width / height."""
    (height, width, *colour), count = shape, len(atoms)
    across = min(math.ceil(math.sqrt(aspect * count * height / width)), count)
    full = [side for side in range(across, across + across // 5 + 1) if count % side == 0]
    across = full[0] if full else across
    down = -(-count // across)
    cells = np.full((down * across, height + 1, width + 1, *colour), np.nan, atoms.dtype)
    cells[:count, 1:, 1:] = at_full_scale(atoms).reshape(count, *shape)
    rows = cells.reshape(down, across, *cells.shape[1:]).swapaxes(1, 2)
    return rows.reshape(down * (height + 1), across * (width + 1), *colour)[1:, 1:]


def peaks(rows: Array, most: int) -> Array:
    """At most so many columns, each the largest of its run, so that no narrow peak is lost."""
    run = -(-rows.shape[1] // most)
    runs = np.pad(rows, ((0, 0), (0, -rows.shape[1] % run))).reshape(len(rows), -1, run)
    return np.take_along_axis(runs, np.abs(runs).argmax(2)[..., None], 2)[..., 0]


def phase_colours(values: Array) -> Array:
    """RGB for complex numbers in the unit disc: the hue is the phase, and zero is mid-grey."""
    return 0.5 + 0.5 * (values[..., None] * np.exp(-2j * np.pi * np.arange(3) / 3)).real
