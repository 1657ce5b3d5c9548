"""Coordinate ascent over the single effects of each sample, in units of the noise.

An effect is a distribution over which atom it uses, or none (Wang, Sarkar, Carbonetto and
Stephens, 2020). Only the samples' matches with the atoms are needed, and the Gram matrix keeps
them current, so an update costs a few passes over the atoms instead of two products with Φ.
"""

from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array
from daskamp.compiled import abs2, exp, inlined, kernel

ATOM_GROUP = 32  # atoms are padded to a multiple of this, which keeps the passes vectorised
_NEGLIGIBLE = 0.01  # the probability below which an atom is left out of an effect
_LIKELY = 0.4  # effects are added until the last one is less probable than this


class Slabs(NamedTuple):
    """For each atom, with c its match: x ~ N(gain·c + pull, gain) if the effect uses it.

    The log odds of that are `bias` + `quadratic`·|c|² + Re(conj(`linear`)·c). Each has one
    row, or where entries are missing a row for each sample.
    """

    bias: Array
    quadratic: Array
    linear: Array
    gain: Array
    pull: Array
    reach: Array  # the atom's squared length, over the entries that were seen


class Holes(NamedTuple):
    missing: Array  # (samples, features), or empty
    columns: Array  # (features, atoms): the conjugate of Φ


class Moments(NamedTuple):
    """Where the results go. All start at zero; an empty `var` or `covariance` is skipped."""

    codes: Array  # (samples, atoms)
    var: Array  # (samples, atoms)
    fit_var: Array  # (samples,): the summed variance of Φx
    covariance: Array  # (atoms, atoms), summed over the samples
    statistics: Array  # (3, atoms), as a prior's


@inlined
def _choose(
    match: Any, slabs: Any, row: int, one_sided: bool, odds: Any, bits: Any, flags: Any, chosen: Any
) -> Any:
    """List the probable atoms of one effect, and leave their odds in `odds`.

    Returns their number, the probability of using one, the odds' normaliser and the best log odds.
    """
    real = odds.dtype.type
    bias, quadratic, linear = slabs.bias[row], slabs.quadratic[row], slabs.linear[row]
    for j in range(len(match)):
        c = match[j]
        odds[j] = (
            bias[j] + quadratic[j] * abs2(c) + linear[j].real * c.real + linear[j].imag * c.imag
        )
    if one_sided:
        for j in range(len(match)):
            ahead = match[j].real
            odds[j] = bias[j] + quadratic[j] * ahead * ahead if ahead > 0 else real(-1e3)
    # Positive floats sort as their bits do, and a maximum of integers vectorises.
    top_bits = bits.dtype.type(0)
    for j in range(len(match)):
        top_bits = max(top_bits, bits[j])
    bits[-1] = top_bits
    top = odds[-1]
    total = none = exp(-top)
    for j in range(len(match)):
        odds[j] = exp(odds[j] - top)
        total += odds[j]
    least = real(_NEGLIGIBLE) * total
    for j in range(len(match)):
        flags[j] = odds[j] > least
    count, kept, words = 0, real(0), flags.view(np.uint64)
    for word in range(len(words)):
        if words[word]:
            for j in range(8 * word, 8 * word + 8):
                chosen[count] = j
                count += flags[j]
    for i in range(count):
        kept += odds[chosen[i]]
    return count, kept / total, kept + none, top


@kernel
def ascend(
    matches: Any, gram: Any, slabs: Any, holes: Any, one_sided: bool, most: int, sweeps: int,
    tolerance: float, odds: Any, bits: Any, out: Any,
) -> None:  # fmt: skip
    """Infer up to `most` effects for each row of `matches`, which is overwritten.

    `odds` is a real buffer, one longer than the atoms are many, and `bits` views it as integers.
    """
    atoms, widest = matches.shape[1], int(1 / _NEGLIGIBLE) + 1
    flags, counts = np.zeros(atoms, np.uint8), np.zeros(most, np.int64)
    chosen, shares = np.zeros((most, widest), np.int64), np.zeros((most, widest), odds.dtype)
    centres, echoes = np.zeros((most, widest), gram.dtype), np.zeros((most, atoms), gram.dtype)
    strength, lost = np.zeros(most, odds.dtype), np.zeros(0, np.int64)
    for t in range(len(matches)):
        match, used, row = matches[t], 0, t % len(slabs.gain)
        gain, pull = slabs.gain[row], slabs.pull[row]
        if holes.missing.size:
            lost = np.flatnonzero(holes.missing[t])
        for _ in range(sweeps):
            shift = 0.0
            for k in range(most):
                echo, new = echoes[k], k == used
                if not new:
                    for j in range(atoms):
                        match[j] += echo[j]
                counts[k], likely, total, top = _choose(
                    match, slabs, row, one_sided, odds, bits, flags, chosen[k]
                )
                echo[:] = 0
                for i in range(counts[k]):
                    atom = chosen[k, i]
                    c = match[atom].real if one_sided else match[atom]
                    shares[k, i], centres[k, i] = odds[atom] / total, gain[atom] * c + pull[atom]
                    x, column = shares[k, i] * centres[k, i], gram[atom]
                    for j in range(atoms):
                        echo[j] += x * column[j]
                for feature in lost if counts[k] else lost[:0]:
                    column, unseen = holes.columns[feature], gram.dtype.type(0)
                    for i in range(counts[k]):
                        unseen += shares[k, i] * centres[k, i] * np.conj(column[chosen[k, i]])
                    for j in range(atoms):
                        echo[j] -= unseen * column[j]
                for j in range(atoms):
                    match[j] -= echo[j]
                shift = max(
                    shift, abs(np.sqrt(top) - (0 if new else strength[k])) * (k > 0 or not new)
                )
                strength[k], used = np.sqrt(top), max(used, k + 1)
                if k == used - 1 and likely < _LIKELY:
                    break
            if used == 1 or shift < tolerance:
                break
        for k in range(used):
            listed = chosen[k, : counts[k]]
            _record(t, listed, shares[k], centres[k], gain, slabs.reach[row], echoes[k], out)


@inlined
def _record(
    t: int, chosen: Any, shares: Any, centres: Any, gain: Any, reach: Any, echo: Any, out: Any
) -> None:
    codes, var, fit_var, covariance, statistics = out
    for i in range(len(chosen)):
        atom, x = chosen[i], shares[i] * centres[i]
        square = shares[i] * (abs2(centres[i]) + gain[atom])
        codes[t, atom] += x
        fit_var[t] += square * reach[atom] - (np.conj(x) * echo[atom]).real
        if var.size:
            var[t, atom] += max(square - abs2(x), 0)
        if covariance.size:
            statistics[0, atom] += shares[i]
            statistics[1, atom] += x
            statistics[2, atom] += square
            covariance[atom, atom] += square
            for other in range(len(chosen)):
                covariance[atom, chosen[other]] -= np.conj(x) * shares[other] * centres[other]
