"""Bayesian inference for Y = ΦX + W by approximate message passing, on dask and zarr."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskamp.errors import ConvergenceWarning, FitError, InputError

if TYPE_CHECKING:
    from daskamp import channels, design, images, operators, priors, reports, theory
    from daskamp.arrays import Posterior
    from daskamp.estimators.calibration import Calibration
    from daskamp.estimators.dictionary_learning import DictionaryLearning
    from daskamp.estimators.files import export, read
    from daskamp.estimators.loading import load
    from daskamp.estimators.matrix_completion import MatrixCompletion
    from daskamp.estimators.recovery import Recovery, recover

__all__ = [
    "Calibration",
    "ConvergenceWarning",
    "DictionaryLearning",
    "FitError",
    "InputError",
    "MatrixCompletion",
    "Posterior",
    "Recovery",
    "channels",
    "design",
    "export",
    "images",
    "load",
    "operators",
    "priors",
    "read",
    "recover",
    "reports",
    "theory",
]

# Names load on first use, so that the command line starts without any numerical library.
_HOMES = {
    "DictionaryLearning": "estimators.dictionary_learning",
    "Calibration": "estimators.calibration",
    "export": "estimators.files",
    "read": "estimators.files",
    "load": "estimators.loading",
    "MatrixCompletion": "estimators.matrix_completion",
    "Posterior": "arrays",
    "Recovery": "estimators.recovery",
    "recover": "estimators.recovery",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"daskamp.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"daskamp.{name}")
    raise AttributeError(f"module 'daskamp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
