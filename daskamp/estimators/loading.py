"""`daskamp.load`."""

from typing import Any

import numpy as np

from daskamp.errors import InputError
from daskamp.estimators.calibration import Calibration
from daskamp.estimators.dictionary_learning import DictionaryLearning
from daskamp.estimators.matrix_completion import MatrixCompletion
from daskamp.estimators.recovery import Recovery
from daskamp.storage.beliefs import from_plain, read_beliefs
from daskamp.storage.folders import PathLike
from daskamp.storage.results import Result


def load(path: PathLike) -> Any:
    """The `DictionaryLearning`, `Calibration`, `MatrixCompletion` or `Recovery` in a store."""
    result = Result(path)
    if result.attrs["estimator"] == "Samples":
        raise InputError(
            f"{path} holds converted samples, not a result. Open it with daskamp.read."
        )
    if result.attrs["estimator"] == "MatrixCompletion":
        ratings = MatrixCompletion(**result.attrs["settings"])._read(result)
        return ratings.set_params(channel=ratings.channel_.as_given())
    if result.attrs["estimator"] == "Recovery":
        found = Recovery(result.read("codes"), result.read("codes_var"))
        found.failed, found.method = result.read("failed") > 0, result.attrs["method"]
        found.prior, found.channel = read_beliefs(result)
        found.dead_features = np.array(result.attrs.get("dead_features", []), int)
        return found
    kind = Calibration if result.attrs["estimator"] == "Calibration" else DictionaryLearning
    matrices = {name: result.read(name).T for name in ("nominal", "nominal_var") if name in result}
    settings = {**result.attrs["settings"], **matrices}
    if "atom_prior" in settings:
        settings["atom_prior"] = from_plain(**settings["atom_prior"])
    model = kind(**settings)._read(result)
    return model.set_params(prior=model.prior_.as_given(), channel=model.channel_.as_given())
