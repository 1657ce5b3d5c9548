"""What the page shows of each kind of fit, and the words that go with it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskamp.reports import plots
from daskamp.reports.reasons import counted, listed, percent
from daskamp.reports.study import Study

TITLES = {
    "dictionary": "Learned dictionary",
    "calibration": "Calibration",
    "recovery": "Recovered signals",
    "completion": "Completed matrix",
}


class Panel(NamedTuple):
    title: str
    plot: Callable[..., Any]
    alt: str  # what it shows, for someone who cannot see it
    caption: str  # how to read it


def facts(study: Study) -> dict[str, str]:
    model = study.model
    if study.kind == "recovery":
        sizes = {"Samples": study.signals.length, "Entries a signal": study.signals.entries}
        method, prior, channel = model.method, model.prior, model.channel
    elif study.kind == "completion":
        sizes = {"Entries": model.n_samples_, "Rows": len(model.row_ids_)}
        sizes |= {"Columns": len(model.column_ids_), "Factors": model.rank_}
        method, prior, channel = model.method_, None, model.channel_
    else:
        sizes = {"Samples": model.n_samples_, "Features": study.atoms.features}
        sizes[f"{study.noun.capitalize()}s"] = study.atoms.count
        method, prior, channel = model.method_, model.prior_, model.channel_
    found = {name: f"{size:,}" for name, size in sizes.items()}
    found |= {"Noise deviation": f"{channel.noise_var**0.5:.3g}", "Method": method}
    beliefs = {"Prior": prior, "Channel": channel}
    return found | {name: type(one).__name__ for name, one in beliefs.items() if one is not None}


def panels(study: Study, shape: Any, style: str | None) -> list[Panel]:
    """The first goes beside the verdict."""
    if study.kind == "recovery":
        return list(_of_recovery(study))
    own = _of_completion(study) if study.kind == "completion" else _of_atoms(study, shape, style)
    return [*own, *_of_residuals(study), *_of_sweeps(study)]


def _span(shares: Any) -> str:
    return f"from {percent(np.min(shares))} to {percent(np.max(shares))}"


def _of_atoms(study: Study, shape: Any, style: str | None) -> Iterator[Panel]:
    atoms, noun = study.atoms, study.noun
    if study.kind == "calibration":
        gains = study.model.gains_ is not None
        yield Panel(
            "What calibration changed",
            plots.plot_calibration,
            f"The change in each {'gain' if gains else 'entry'}. In all, Φ moved by "
            f"{percent(atoms.change[0])} of its size.",
            "The factor on each sensor's row of the nominal. 1 is no change."
            if gains
            else "The calibrated Φ minus the nominal. A stripe is a sensor or column that was off.",
        )
    complex_key = " In a tile the hue is the phase; of two curves the blue is the real part."
    yield Panel(
        "Atoms" if study.kind == "dictionary" else "Columns of Φ",
        partial(plots.plot_atoms, shape=shape, style=style),
        f"The strongest of {counted(atoms.count, noun)}, each of {atoms.features:,} features.",
        "The parts that the samples are made of, strongest first, each at its own scale."
        + complex_key * np.iscomplexobj(study.model.components_),
    )
    source = "Counted in the data, where a code is clearly not zero."
    yield Panel(
        "Use",
        plots.plot_use,
        f"The {noun}s ranked by use" + ("." if atoms.use is None else f", {_span(atoms.use)}."),
        (source if study.residuals else "As the fit's prior has it.")
        + f" A drop to nearly zero marks {noun}s that the data do not need.",
    )
    yield Panel(
        "Uncertainty",
        plots.plot_uncertainty,
        f"The error bars of the {noun}s, {_span(atoms.error)} of their length.",
        f"How far each {noun} may be from the truth, if the model suits the data.",
    )


def _of_recovery(study: Study) -> Iterator[Panel]:
    signals = study.signals
    read = f"From {len(signals.numbers):,} of {counted(signals.length, 'signal')}."
    yield Panel(
        "A typical signal",
        plots.plot_signal,
        "The entries of one recovered signal, with their error bars.",
        "Half of the signals are more certain than this one. Of a long one, the largest entries.",
    )
    yield Panel(
        "Uncertainty",
        plots.plot_uncertainty,
        f"The error bars of the signals, {_span(signals.error)} of their length.",
        f"{read} Near 100%, the measurements say nothing, or the signal is zero.",
    )
    yield Panel(
        "Use",
        plots.plot_use,
        f"The columns of Φ ranked by use, {_span(signals.use)} of the signals.",
        f"{read} How often each entry is clearly not zero.",
    )


def _of_completion(study: Study) -> Iterator[Panel]:
    factors = study.factors
    yield Panel(
        "Factors",
        plots.plot_factors,
        "A heat map of the offsets and factors of the most distinctive columns: "
        + listed(study.model.column_ids_[factors.leading_columns], 16),
        "The columns with the largest factors. Those with like colours go together.",
    )
    yield Panel(
        "Strength",
        plots.plot_use,
        f"The sizes of {counted(study.model.rank_, 'factor')}, against the noise.",
        "What each factor adds to a typical entry.",
    )
    yield Panel(
        "Uncertainty",
        plots.plot_uncertainty,
        f"The error bars of the rows, {_span(factors.row_error)} of the signal, and of the "
        f"columns, {_span(factors.column_error)}.",
        "What each row or column adds to the error of a prediction. Few entries make it large.",
    )


def _of_residuals(study: Study) -> Iterator[Panel]:
    if (residuals := study.residuals) is None:
        return
    entries = study.kind == "completion"
    read = len(residuals.values if entries else residuals.rows)
    yield Panel(
        "Residuals",
        plots.plot_residuals,
        "A histogram of the residuals, against the curve of Gaussian noise.",
        f"What the fit leaves of {read:,} of the {residuals.length:,} "
        f"{'entries' if entries else 'samples'}. Wider tails than the curve's are outliers, "
        "or samples that fit less well. The end bars hold all that lies beyond.",
    )
    if not entries:
        yield Panel(
            "Residuals by feature",
            plots.plot_residuals_by_feature,
            f"The size of the residuals in each feature. The largest is in feature "
            f"{np.nan_to_num(residuals.by_feature).argmax()}.",
            "A good fit is level, and a little under the line. A peak is a noisy or broken sensor.",
        )


def _of_sweeps(study: Study) -> Iterator[Panel]:
    model = study.model
    sweeps = counted(len(model.history_), "sweep")
    yield Panel(
        "Convergence",
        plots.plot_convergence,
        f"The change in the fit over {sweeps}, which ended as {model.stop_reason_}.",
        "The change may jump as a phase starts, and should be small by the end.",
    )
    yield Panel(
        "Noise",
        plots.plot_noise,
        f"The variance of the noise over {sweeps}, which ended at {model.noise_var_:.3g}.",
        "A search may hold it fixed on purpose. It should level off by the end.",
    )
