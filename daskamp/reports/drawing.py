"""The few kinds of drawing that the plots are made of."""

from typing import TYPE_CHECKING, Any

import numpy as np

from daskamp.arrays import Array
from daskamp.extras import require
from daskamp.reports.tiles import Shape, at_full_scale, mosaic, peaks, phase_colours

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#2563a8", "#c8611a", "#6b7280"
MOST_POINTS = 600  # across a plot
_MOST_TILES, _MOST_PIXELS, _MOST_CURVES = 256, 2**20, 24


def axis(ax: "Axes | None") -> "Axes":
    if ax is None:
        require("matplotlib", "report")
        ax = require("matplotlib.pyplot", "report").subplots(layout="constrained")[1]
    return ax


def labelled(ax: "Axes", x: str, y: str, counts: bool = True) -> "Axes":
    """`counts` says that x takes whole numbers."""
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    if counts:
        ax.locator_params("x", integer=True, nbins=6)
    return ax


def legend(ax: "Axes") -> None:
    """Above the plot, where it hides nothing."""
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0,
              fontsize="small", columnspacing=1, handlelength=1.4, handletextpad=0.5)  # fmt: skip


def ranked(ax: "Axes", values: Array, colour: str = BLUE, label: str | None = None) -> None:
    """From the largest to the smallest, as bars if they are few enough to tell apart."""
    ordered = np.sort(values)[::-1]
    if len(values) <= 64:
        ax.bar(np.arange(1, len(values) + 1), ordered, color=colour, label=label)
    else:
        ranks = np.unique(np.linspace(0, len(values) - 1, MOST_POINTS).astype(int))
        ax.fill_between(ranks + 1, ordered[ranks], color=colour, label=label, linewidth=0)
    ax.set_ylim(bottom=0)


def heat_map(ax: "Axes", rows: Array, key: str) -> None:
    """Signed values, with zero in white. Complex ones are shown by their size."""
    shown = peaks(peaks(rows, MOST_POINTS).T, MOST_POINTS).T
    limit, signed = float(np.abs(shown).max()) or 1.0, np.isrealobj(rows)
    extent = (-0.5, rows.shape[1] - 0.5, len(rows) - 0.5, -0.5)
    image = ax.imshow(
        shown if signed else abs(shown), "RdBu_r" if signed else "Blues", aspect="auto",
        interpolation="nearest", extent=extent, vmin=-limit * signed, vmax=limit,
    )  # fmt: skip
    ax.figure.colorbar(image, ax=ax, label=key if signed else f"Modulus of the {key.lower()}")
    ax.locator_params(integer=True, nbins=6)


def tiles(ax: "Axes", atoms: Array, shape: Shape) -> int:
    """Returns how many were drawn, as does `curves`."""
    atoms = atoms[: np.clip(_MOST_PIXELS // atoms.shape[1], 1, _MOST_TILES)]
    image: Any = mosaic(atoms, shape, aspect=1.5)
    if np.iscomplexobj(image) or image.ndim == 3:
        colours = phase_colours(image) if np.iscomplexobj(image) else 0.5 + 0.5 * image
        image = np.nan_to_num(colours, nan=1).clip(0, 1)
    sharp = max(image.shape) <= MOST_POINTS
    ax.imshow(image, "gray", vmin=-1, vmax=1, interpolation="nearest" if sharp else None)
    ax.set_axis_off()
    return len(atoms)


def curves(ax: "Axes", atoms: Array, numbers: Array) -> int:
    shown = at_full_scale(peaks(atoms[:_MOST_CURVES], MOST_POINTS))
    across = 1 + (len(shown) > 4) + (len(shown) > 12)
    for place, curve in enumerate(shown):
        row, column = divmod(place, across)
        x, base = column + np.linspace(0.15, 0.97, len(curve)), -2.3 * row
        ax.plot(x[[0, -1]], [base, base], color="#d1d5db", linewidth=0.6)
        if np.iscomplexobj(curve):
            ax.plot(x, base + curve.imag, color=ORANGE, linewidth=0.8)
        ax.plot(x, base + curve.real, color=BLUE, linewidth=1)
        ax.text(column + 0.13, base, str(numbers[place]), color=GREY, size="small", ha="right",
                va="center")  # fmt: skip
    ax.set_xlim(0, across)
    ax.set_axis_off()
    return len(shown)
