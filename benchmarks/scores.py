"""Scores of a fitted model against a planted problem."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.planted import atom_error, known_codes_bound, unit_rows


def gap(model, problem):
    """The atoms' error, in dB over that of least squares told the true codes."""
    return atom_error(model.components_, problem.components)[0] - known_codes_bound(problem)


def _matched(model, problem):
    """For each true atom: which of the model's it is, and the factor to its length and phase."""
    found, truth = np.asarray(model.components_), problem.components
    order = linear_sum_assignment(-abs(unit_rows(truth) @ unit_rows(found).conj().T))[1]
    lengths = np.linalg.norm(truth, axis=1) / np.linalg.norm(found[order], axis=1)
    return order, lengths * np.sign(np.vecdot(found[order], truth))


def coverage(model, problem):
    """The share of the true entries, real and imaginary parts apart, within their 90% intervals."""
    order, factor = _matched(model, problem)
    errors = np.asarray(model.components_)[order] * factor[:, None] - problem.components
    parts = [errors.real, errors.imag] if np.iscomplexobj(errors) else [errors]
    var = np.asarray(model.components_var_)[order] * abs(factor[:, None]) ** 2 / len(parts)
    return float(np.mean(np.abs(parts) < 1.6449 * np.sqrt(var)))


def code_honesty(model, problem, posterior=None):
    """The codes' total squared error over their total variance."""
    order, factor = _matched(model, problem)
    mean, var = posterior or model.posterior(problem.data)
    errors = np.asarray(mean)[:, order] / factor - problem.codes
    return float(np.sum(abs(errors) ** 2) / np.sum(np.asarray(var)[:, order] / abs(factor) ** 2))


def gains_gap(model, problem):
    """The gains' error up to a common factor, in dB over that of least squares told the signals."""
    truth = np.vecdot(problem.nominal.T, problem.components.T) / np.sum(
        abs(problem.nominal) ** 2, 0
    )
    clean = (problem.codes @ problem.nominal).T
    told = np.vecdot(clean, problem.data.T) / np.sum(abs(clean) ** 2, 1)
    return atom_error(model.gains_[None], truth[None])[0] - atom_error(told[None], truth[None])[0]


def oracle_codes(problem, data, rows=slice(None)):
    """The posterior mean of some codes, told the atoms, the supports, the sizes and the noise."""
    truth, found = problem.codes[rows], np.zeros_like(problem.codes[rows])
    ridge = problem.noise_var / np.mean(abs(truth[truth != 0]) ** 2)
    for code, on, sample in zip(found, truth != 0, data[rows], strict=True):
        seen = ~np.isnan(sample)
        atoms = problem.components[on][:, seen]
        gram = atoms.conj() @ atoms.T + ridge * np.eye(len(atoms))
        code[on] = np.linalg.solve(gram, atoms.conj() @ sample[seen])
    return found


def denoising_gap(model, problem, rows):
    """The error of `denoise` on these rows, in dB over the oracle's."""
    clean = problem.codes[rows] @ problem.components
    oracle = oracle_codes(problem, problem.data, rows) @ problem.components
    errors = [
        np.sum(abs(found - clean) ** 2)
        for found in (model.denoise(problem.data[rows]).mean, oracle)
    ]
    return float(10 * np.log10(errors[0] / errors[1]))
