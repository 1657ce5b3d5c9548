"""The verdict on a fit. The checks on a dictionary or a calibration are in `atom_checks`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from daskamp.arrays import squared
from daskamp.estimators.troubles import OF_COMPLETION
from daskamp.reports import atom_checks
from daskamp.reports.reasons import Level, Reason, Verdict, counted, listed, percent
from daskamp.reports.study import Study

_MANY_FAILED = 0.25
_ROUGH_SIGNAL, _LOST_SIGNAL = 0.3, 0.6  # error bars, over a signal's length
_VAGUE_ID, _MANY_VAGUE = 0.7, 0.25  # an error bar over the signal's size; a share of the ids
_WILD_RESIDUAL, _MANY_WILD = 5, 0.005  # deviations; a share of the entries


def verdict(model: Any, data: Any = None) -> Verdict:
    """Whether to trust a fitted model, a `Recovery` or a result store, and why.

    With `data`, the fit is also checked against a bounded set of their samples.
    """
    study = Study.of(model, data)
    checks = {"recovery": _of_recovery, "completion": _of_completion}
    return Verdict.of(list(checks.get(study.kind, atom_checks.reasons)(study)))


def _of_recovery(study: Study) -> Iterator[Reason]:
    signals = study.signals
    checked = counted(signals.checked, "sample") + " checked" * (signals.checked < signals.length)
    if failed := len(signals.failed):
        yield Reason(
            "failed",
            "distrust" if failed > _MANY_FAILED * signals.checked else "caution",
            f"Recovery failed on {failed:,} of {checked} (numbered {listed(signals.failed)}).",
            "Leave out those that `failed` marks. Check them for glitches, and check that Φ, the "
            "prior and the channel suit them.",
        )
    else:
        yield Reason("failed", "trust", f"No sample failed, out of {checked}.")
    finding = f"The error bars are {percent(signals.overall_error)} of the signals' size."
    if signals.overall_error > _ROUGH_SIGNAL:
        yield Reason(
            "uncertainty",
            "distrust" if signals.overall_error > _LOST_SIGNAL else "caution",
            finding,
            "The measurements are too few or too noisy to settle the signals. Take more of them, "
            "or give a prior that says more about the signals.",
        )
    else:
        yield Reason("uncertainty", "trust", finding)
    if study.data is not None:
        yield Reason("data", "note", "The data were not read: a recovery is judged without them.")


def _of_completion(study: Study) -> Iterator[Reason]:
    model, factors = study.model, study.factors
    if model.stop_reason_ == "converged":
        yield Reason("stop", "trust", f"The fit converged, with {counted(model.rank_, 'factor')}.")
    else:
        level: Level = "caution" if model.stop_reason_ == "max_rank" else "distrust"
        yield Reason("stop", level, OF_COMPLETION[model.stop_reason_])
    if model.stop_reason_ == "unidentified":
        return
    if not factors.power.any():
        yield Reason(
            "factors",
            "caution",
            "No factor was found, so every row ranks the columns in the same order.",
            "More entries in each row and column may reveal some.",
        )
    for side, error in ("row", factors.row_error), ("column", factors.column_error):
        vague = float(np.mean(error > _VAGUE_ID))
        if vague > _MANY_VAGUE:
            yield Reason(
                "uncertainty",
                "caution",
                f"{percent(vague)} of the {side}s have too few entries to say much about them.",
                "Their predictions are near the average, with wide error bars. Check the variance "
                "of a prediction before you rely on it.",
            )
    finding = f"The fit takes {percent(factors.noise_share)} of the variance for noise."
    yield Reason("noise", "trust" if factors.noise_share < 0.5 else "note", finding)
    if study.residuals is None:
        yield Reason(
            "unchecked",
            "note",
            "The predictions have not been checked against data.",
            "Add `--data`, best with entries that the fit has not seen, to test the error bars.",
        )
    else:
        yield from _of_entries(study.residuals)


def _of_entries(residuals: Any) -> Iterator[Reason]:
    if residuals.unknown > 0.5:
        yield Reason(
            "ids",
            "caution",
            f"{percent(residuals.unknown)} of these entries have an id that the fit never saw.",
            "Check that this is the right table, and that its columns are in the same order.",
        )
    squares = squared(residuals.values)
    wild = float(np.mean(squares > _WILD_RESIDUAL**2))
    # A robust fit expects outliers, so its typical entry is judged; 0.455 is a Gaussian's median.
    size = float(np.median(squares) / 0.455 if residuals.robust else squares.mean()) ** 0.5
    finding = f"The errors on these entries are {size:.2g} times the size of their error bars."
    advice = "Check that these entries are of the same kind and units as those that were fitted."
    if size > 1.3:
        yield Reason("residuals", "distrust" if size > 2 else "caution", finding, advice)
    elif residuals.error > 1.02 * residuals.blind_error and not residuals.robust:
        finding = "The fit predicts these entries worse than their average does."
        yield Reason("residuals", "distrust", finding, advice)
    else:
        yield Reason("residuals", "trust", finding)
    if wild > _MANY_WILD and size <= 2 and not residuals.robust:
        yield Reason(
            "outliers",
            "caution",
            f"{percent(wild)} of the entries are over {_WILD_RESIDUAL} error bars away.",
            "Fit again with `--channel outliers`.",
        )
