"""The plots of a report. Each draws on an axis, or on a new one, and returns it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from daskamp.errors import InputError
from daskamp.reports import drawing
from daskamp.reports.drawing import BLUE, GREY, MOST_POINTS, ORANGE, axis, labelled, legend
from daskamp.reports.reasons import counted
from daskamp.reports.study import WITH_ATOMS, Study
from daskamp.reports.tiles import at_full_scale, layout, peaks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ITERATED = (*WITH_ATOMS, "completion")
_MOST_IDS, _LONGEST_ID = 16, 18
_WIDEST_RESIDUAL = 6


def plot_atoms(
    model: Any, ax: "Axes | None" = None, *, shape: Any = None, style: str | None = None
) -> "Axes":
    """The strongest atoms, each at its own scale.

    `style` is "tiles", "curves" or "heatmap", and by default whichever suits. `shape`, such as
    (8, 8) or "8x8x3", is that of a tile.
    """
    study = Study.of(model, kinds=WITH_ATOMS)
    (numbers, values), count = study.atoms.leading, study.atoms.count
    style, shape = layout(values, style, shape)
    ax = axis(ax)
    if style == "tiles":
        shown = drawing.tiles(ax, values, shape)
    elif style == "curves":
        shown = drawing.curves(ax, values, numbers)
    else:
        shown = min(len(values), MOST_POINTS)
        drawing.heat_map(ax, at_full_scale(values[:shown]), "Entry, over the largest")
        ax.set(xlabel="Feature", ylabel=f"{study.noun.capitalize()}, strongest first")
    which = "All" if shown == count else f"The strongest {shown:,} of"
    ax.set_title(f"{which} {counted(count, study.noun)}", loc="left", size="medium")
    return ax


def plot_use(model: Any, ax: "Axes | None" = None, *, data: Any = None) -> "Axes":
    """Each atom's use, in `data` or else by the prior. For a completion, each factor's size."""
    study, ax = Study.of(model, data), axis(ax)
    if study.kind == "completion":
        drawing.ranked(ax, np.sqrt(study.factors.power))
        ax.axhline(study.model.noise_var_**0.5, color=ORANGE, label="Noise")
        legend(ax)
        return labelled(ax, "Factor, strongest first", "Size in an entry")
    use = study.signals.use if study.kind == "recovery" else study.atoms.use
    what = "Samples that use it (%)"
    if use is None:
        use, what = study.atoms.power / study.atoms.power.sum(), "Share of the signal (%)"
    drawing.ranked(ax, 100 * use)
    return labelled(ax, f"{study.noun.capitalize()}, most used first", what)


def plot_uncertainty(model: Any, ax: "Axes | None" = None) -> "Axes":
    """The error bar of each atom or signal over its length, or those of a completion's ids."""
    study, ax = Study.of(model), axis(ax)
    if study.kind == "completion":
        factors, shares = study.factors, np.linspace(0, 100, 201)
        sides = ("Rows", factors.row_error, BLUE), ("Columns", factors.column_error, ORANGE)
        for name, error, colour in sides:
            ax.plot(shares, 100 * np.percentile(error, 100 - shares), color=colour, label=name)
        ax.set_ylim(bottom=0)
        legend(ax)
        return labelled(ax, "Ids, least certain first (%)", "Error bar (% of the signal)")
    recovery = study.kind == "recovery"
    drawing.ranked(ax, 100 * (study.signals if recovery else study.atoms).error)
    noun = "Signal" if recovery else study.noun.capitalize()
    return labelled(ax, f"{noun}, least certain first", "Error bar (% of its length)")


def plot_convergence(model: Any, ax: "Axes | None" = None) -> "Axes":
    """How much each sweep changed the fit, phase by phase."""
    return _by_sweep(model, ax, "change", "Change in the fit")


def plot_noise(model: Any, ax: "Axes | None" = None) -> "Axes":
    """The variance of the noise at each sweep."""
    return _by_sweep(model, ax, "noise_var", "Variance of the noise")


def _by_sweep(model: Any, ax: "Axes | None", key: str, label: str) -> "Axes":
    history, ax = Study.of(model, kinds=_ITERATED).model.history_, axis(ax)
    phases = np.array([sweep["phase"] for sweep in history])
    values = np.array([sweep[key] for sweep in history], float)
    drawable = np.isfinite(values) & (values > 0)
    for phase in dict.fromkeys(phases[drawable]):
        own = np.where(drawable & (phases == phase), values, np.nan)
        ax.semilogy(np.arange(1, len(own) + 1), own, ".-", markersize=4, linewidth=1, label=phase)
    if drawable.any():
        legend(ax)
    return labelled(ax, "Sweep", label)


def _residuals(study: Study) -> Any:
    if study.residuals is None:
        raise InputError("Residuals need `data`, and a Φ that is small enough to load.")
    return study.residuals


def plot_residuals(model: Any, ax: "Axes | None" = None, *, data: Any = None) -> "Axes":
    """A histogram of what the fit leaves of `data`, against Gaussian noise."""
    residuals, ax = _residuals(Study.of(model, data, _ITERATED)), axis(ax)
    values = residuals.values
    if np.iscomplexobj(values):
        values = 2**0.5 * np.concatenate([values.real, values.imag])
    reach = max(_WIDEST_RESIDUAL, float(np.quantile(abs(values), 0.99)))
    heights, edges = np.histogram(values.clip(-reach, reach), 61, (-reach, reach), density=True)
    ax.stairs(heights, edges, fill=True, color=BLUE, label="Residuals")
    x = np.linspace(-_WIDEST_RESIDUAL, _WIDEST_RESIDUAL, 200)
    ax.plot(x, np.exp(-(x**2) / 2) / (2 * np.pi) ** 0.5, color=ORANGE, label="Gaussian noise")
    ax.set(yscale="log", ylim=(heights[heights > 0].min() / 2, 2 * max(heights.max(), 0.4)))
    legend(ax)
    unit = "the noise" if residuals.comparable else "their spread"
    return labelled(ax, f"Residual, in units of {unit}", "Density", counts=False)


def plot_residuals_by_feature(model: Any, ax: "Axes | None" = None, *, data: Any = None) -> "Axes":
    """The size of the residuals in each feature, which shows a noisy or a broken sensor."""
    residuals, ax = _residuals(Study.of(model, data, WITH_ATOMS)), axis(ax)
    sizes = np.sqrt(np.nan_to_num(residuals.by_feature))
    shown = peaks(sizes[None], MOST_POINTS)[0]
    edges = np.linspace(-0.5, len(sizes) - 0.5, len(shown) + 1)
    ax.stairs(shown, edges, fill=True, color=BLUE, label="Residuals")
    ax.axhline(1, color=ORANGE, label="Noise" if residuals.comparable else "Overall")
    legend(ax)
    return labelled(ax, "Feature", "Relative size")


def plot_calibration(model: Any, ax: "Axes | None" = None) -> "Axes":
    """What calibration changed: each sensor's gain, or each entry of Φ."""
    study, ax = Study.of(model, kinds=("calibration",)), axis(ax)
    model, atoms = study.model, study.atoms
    if model.gains_ is None:
        numbers, values = atoms.leading
        order = np.argsort(numbers)
        drawing.heat_map(
            ax, (values[order] - np.asarray(atoms.nominal[numbers[order]])).T, "Change"
        )
        some = f", of the strongest {len(numbers):,}" * (len(numbers) < atoms.count)
        ax.set(xlabel=f"Column of Φ{some}", ylabel="Sensor")
        return ax
    _with_error_bars(ax, model.gains_, model.gains_var_, 1)
    return labelled(ax, "Sensor", "Gain")


def plot_signal(model: Any, ax: "Axes | None" = None) -> "Axes":
    """A recovered signal of median uncertainty, with its error bars."""
    signals, ax = Study.of(model, kinds=("recovery",)).signals, axis(ax)
    row = np.argsort(signals.error)[(len(signals.error) - 1) // 2]
    _with_error_bars(ax, signals.mean[row], signals.var[row], 0)
    return labelled(ax, f"Entry of signal {signals.numbers[row]}", "Value")


def _with_error_bars(ax: "Axes", mean: Any, var: Any, usual: float) -> None:
    """Of very many values, those furthest from the usual one."""
    shown = np.argsort(-abs(mean - usual), kind="stable")[:MOST_POINTS]
    parts = [("Mean ± 2 deviations", mean, BLUE)]
    if np.iscomplexobj(mean):
        parts = [("Real ± 2 deviations", mean.real, BLUE), ("Imaginary", mean.imag, ORANGE)]
        var = var / 2
    ax.axhline(usual, color=GREY, linewidth=0.8)
    for name, values, colour in parts:
        ax.errorbar(shown, values[shown], 2 * np.sqrt(var[shown]), fmt=".", color=colour,
                    elinewidth=0.8, label=name)  # fmt: skip
    legend(ax)


def plot_factors(model: Any, ax: "Axes | None" = None) -> "Axes":
    """The offsets and factors of the columns of a completion whose factors are largest."""
    study, ax = Study.of(model, kinds=("completion",)), axis(ax)
    model, shown = study.model, study.factors.leading_columns[:_MOST_IDS]
    values = np.column_stack([model.column_offsets_[shown], model.column_factors_[shown]])
    drawing.heat_map(ax, values, "Value")
    names = [" ".join(str(name).split()) for name in model.column_ids_[shown]]
    names = [name[: _LONGEST_ID - 1] + "…" if len(name) > _LONGEST_ID else name for name in names]
    ax.set_yticks(range(len(names)), names, parse_math=False, usetex=False, size="small")
    ax.set(xlabel="Factor (0 is the offset)", ylabel="Column")
    return ax
