"""What users are told of a fit that did not converge."""

import warnings
from typing import Any, TypeVar

from daskamp.errors import ConvergenceWarning

OF_ATOMS = {
    "max_iter": (
        "The fit did not converge: a phase ran out of sweeps. Raise max_iter, or try another "
        "method."
    ),
    "unidentified": (
        "The data do not identify the atoms: there are too few samples, or they hold no "
        "structure that atoms predict. The atoms are not to be trusted."
    ),
}
OF_COMPLETION = {
    "max_iter": "The fit did not converge: a phase ran out of sweeps. Raise max_iter.",
    "max_rank": (
        "The fit reached its method's largest rank, and the data may hold more factors. Give a "
        "rank, or try method='amp'."
    ),
    "diverged": "The fit diverged, and is not to be trusted. Try a lower rank, or another channel.",
    "unidentified": (
        "The data do not identify any factors or offsets: they look like noise, or too few "
        "entries were seen. Predictions are little more than the mean."
    ),
}


Fitted = TypeVar("Fitted", bound=Any)


def warned(model: Fitted, troubles: dict[str, str]) -> Fitted:
    """The model, after any warning to whoever called its `fit`."""
    if model.stop_reason_ in troubles:
        warnings.warn(troubles[model.stop_reason_], ConvergenceWarning, stacklevel=3)
    return model
