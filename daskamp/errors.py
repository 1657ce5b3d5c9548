"""The errors and warnings that daskamp raises on purpose."""


class InputError(ValueError):
    """Data, a setting or a path that cannot be used. The message names the cause."""


class FitError(RuntimeError):
    """A fit that could give no result at all."""


class ConvergenceWarning(UserWarning):
    """A fit ended without converging; the model's `stop_reason_` says why."""
