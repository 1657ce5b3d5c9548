"""`daskamp.load`."""

from typing import Any

from daskamp.estimators.calibration import Calibration
from daskamp.estimators.dictionary_learning import DictionaryLearning
from daskamp.storage.folders import PathLike
from daskamp.storage.results import Result


def load(path: PathLike) -> Any:
    """The `DictionaryLearning` or `Calibration` that a result store holds."""
    result = Result(path)
    kind = Calibration if result.attrs["estimator"] == "Calibration" else DictionaryLearning
    matrices = {name: result.read(name).T for name in ("nominal", "nominal_var") if name in result}
    model = kind(**{**result.attrs["settings"], **matrices})._read(result)
    return model.set_params(prior=model.prior_.as_given(), channel=model._fit.channel.as_given())
