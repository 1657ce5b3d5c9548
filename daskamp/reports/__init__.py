"""A verdict on a fit, plots of it, and one HTML page that holds both.

Only drawing needs the `report` extra, and it is imported when something is drawn.
"""

from daskamp.reports.judging import verdict
from daskamp.reports.page import report
from daskamp.reports.plots import (
    plot_atoms,
    plot_calibration,
    plot_convergence,
    plot_factors,
    plot_noise,
    plot_residuals,
    plot_residuals_by_feature,
    plot_signal,
    plot_uncertainty,
    plot_use,
)
from daskamp.reports.reasons import Reason, Verdict

__all__ = [
    "Reason",
    "Verdict",
    "plot_atoms",
    "plot_calibration",
    "plot_convergence",
    "plot_factors",
    "plot_noise",
    "plot_residuals",
    "plot_residuals_by_feature",
    "plot_signal",
    "plot_uncertainty",
    "plot_use",
    "report",
    "verdict",
]
