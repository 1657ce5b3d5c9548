"""From settings and data to a checked job of dictionary learning or calibration.

A `model` is anything with an estimator's settings, so the command line need not load scikit-learn.
"""

from typing import Any

import numpy as np

from daskamp.arrays import real_dtype
from daskamp.channels import GaussianNoise
from daskamp.engine.job import Job
from daskamp.errors import InputError
from daskamp.estimators.settings import (
    check_beliefs,
    check_run,
    is_number,
    one_of,
    plain_settings,
    require_prior,
    seed_of,
    variances,
    whole_number,
)
from daskamp.operators.general import Phi
from daskamp.priors import BernoulliGaussian
from daskamp.solvers.calibration.structures import STRUCTURES
from daskamp.solvers.effects import EffectsCoder
from daskamp.solvers.problem import Problem
from daskamp.solvers.structured.shaping import Shaping
from daskamp.storage import beliefs, matrices
from daskamp.storage.samples import Samples
from daskamp.storage.sources import open_vector

# Each task holds a few numbers for every atom and every feature.
_MOST_ATOMS, _MOST_FEATURES, _MOST_ENTRIES = 2**18, 2**24, 2**36


def learning_job(model: Any, data: Any, codes: Any = None) -> Job:
    whole_number("n_components", model.n_components, 1)
    _check_shared(model, ("streamed", "effects", "stateful"))
    if codes is not None:
        raise InputError("Known codes are for calibration, which needs a nominal.")
    samples = Samples.open(data, model.sample_axis)
    problem = _problem(model, samples, int(model.n_components), shaping=shaping_of(model, samples))
    inputs = {"data": samples}
    if model.dict_init is not None:
        inputs["dict_init"] = first = Samples.open(model.dict_init, 0, samples.dtype, "dict_init")
        require_features(model, samples, first.shape[1], f"dict_init has shape {first.shape}")
        if first.shape[0] > problem.atoms:
            raise InputError(f"dict_init has {first.shape[0]} atoms, more than {problem.atoms}.")
    return Job(problem, model.method, model.max_iter, inputs, learning_settings(model))


def shaping_of(model: Any, samples: Samples) -> Shaping | None:
    if model.atom_prior is None and model.base is None:
        return None
    require_prior("atom_prior", model.atom_prior)
    base, (_, size), dtype = None, samples.shape, samples.dtype
    if model.base is not None:
        matrix = matrices.open_matrix(model.base, "base")
        require_features(model, samples, matrix.shape[0], f"the base has shape {matrix.shape}")
        if np.dtype(matrix.dtype).kind == "c" and dtype.kind != "c":
            raise InputError("The base is complex, but the data are real.")
        base, size = Phi(matrices.in_type(matrix, dtype, "base"), dtype), matrix.shape[1]
    prior = (model.atom_prior or BernoulliGaussian(mean=0.0)).as_given()
    prior.check(size, dtype)
    return Shaping(prior, base, turns=not (model.prior and model.prior.non_negative))


def learning_settings(model: Any) -> dict[str, Any]:
    settings = plain_settings(model, "n_components", "sample_axis")
    if model.atom_prior is not None:
        settings["atom_prior"] = beliefs.plain(model.atom_prior)
    return settings


def calibration_job(model: Any, data: Any, codes: Any = None) -> Job:
    _check_shared(model, ("streamed", "stateful"))
    one_of("structure", model.structure, tuple(STRUCTURES))
    samples = Samples.open(data, model.sample_axis)
    inputs, var = nominal_of(model, samples.dtype)
    atoms, features = inputs["nominal"].shape
    turned = ", which is (features, atoms). Its transpose would fit" * (atoms == samples.shape[1])
    require_features(model, samples, features, f"the nominal has shape {features, atoms}{turned}")
    if codes is not None:
        inputs["codes"] = pilots_of(codes, samples, atoms)
    more = {"structure": model.structure, "nominal_var": var, "pilots": codes is not None}
    problem = _problem(model, samples, atoms, **more)
    return Job(
        problem,
        model.method,
        model.max_iter,
        {"data": samples, **inputs},
        calibration_settings(model, var),
    )


def nominal_of(model: Any, dtype: np.dtype[Any]) -> tuple[dict[str, Samples], Any]:
    """The matrices, with atoms in rows; and the variance, as a `Problem` takes it."""
    nominal, given = Samples.open(model.nominal, 1, dtype, "nominal"), model.nominal_var
    inputs, shape = {"nominal": nominal}, tuple(reversed(nominal.shape))
    if given is None:
        return inputs, None
    if is_number(given):
        return inputs, float(variances("nominal_var", given))
    if model.structure == "gains":
        var: Any = variances("nominal_var", open_vector(given)).astype(real_dtype(dtype))
        found, shape = var.shape, shape[:1]
    else:
        inputs["nominal_var"] = Samples.open(given, 1, real_dtype(dtype), "nominal_var")
        var, found = "nominal_var", inputs["nominal_var"].shape[::-1]
    if found != shape:
        raise InputError(f"nominal_var must be a number or have shape {shape}, not {found}.")
    return inputs, var


def calibration_settings(model: Any, var: Any) -> dict[str, Any]:
    plain = None if isinstance(var, str) else np.asarray(var).tolist()
    return {**plain_settings(model, "structure", "sample_axis"), "nominal_var": plain}


def pilots_of(codes: Any, samples: Samples, atoms: int) -> Samples:
    pilots, shape = Samples.open(codes, like=samples.dtype, name="codes"), (samples.shape[0], atoms)
    if pilots.shape != shape:
        raise InputError(
            f"The codes must have shape {shape}, a row for each sample with NaN where unknown, "
            f"not {pilots.shape}."
        )
    return pilots


def require_features(model: Any, samples: Samples, features: int, source: str) -> None:
    if samples.shape[1] != features:
        given = samples.shape[::-1] if model.sample_axis else samples.shape
        hint = f" Their transpose would fit: set sample_axis={1 - model.sample_axis}."
        raise InputError(
            f"With data of shape {given}, X has {samples.shape[1]} features, but {source}."
            + hint * (samples.shape[0] == features)
        )


def _check_shared(model: Any, methods: tuple[str, ...]) -> None:
    check_run(model, methods)
    check_beliefs(model.prior, model.channel)
    if model.method in ("streamed", "effects") and not isinstance(
        model.channel, GaussianNoise | None
    ):
        raise InputError(
            f"method={model.method!r} needs the channel GaussianNoise. Use method='stateful'."
        )
    if model.prior and model.method == "effects" and not EffectsCoder.supports(model.prior):
        raise InputError(
            f"method='effects' does not support the prior {type(model.prior).__name__}. "
            "Use BernoulliGaussian or NonNegative, or method='streamed'."
        )


def _problem(model: Any, samples: Samples, atoms: int, **more: Any) -> Problem:
    """What the solver is asked, once the data and the settings are known to suit each other."""
    length, features = samples.shape
    if features < 2:
        raise InputError("A sample needs at least 2 features, but n_features=1. Check sample_axis.")
    if atoms > _MOST_ATOMS or features > _MOST_FEATURES or atoms * features > _MOST_ENTRIES:
        raise InputError(
            f"{atoms} atoms of {features} features are past the limit of {_MOST_ATOMS} atoms, "
            f"{_MOST_FEATURES} features and {_MOST_ENTRIES} entries."
            + " If the samples lie along the other axis, set sample_axis."
            * (features > length)
        )
    prior = (model.prior or BernoulliGaussian(mean=0.0, per_atom=True)).as_given()
    prior.check(atoms, samples.dtype)
    channel = (model.channel or GaussianNoise()).as_given()
    prior = prior.suited(features / atoms, samples.dtype)
    channel.check(features)
    return Problem(samples.shape, samples.dtype, atoms, prior, channel, seed_of(model), **more)
