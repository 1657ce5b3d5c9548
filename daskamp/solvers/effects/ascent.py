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

    The log odds of that are `bias` + `quadratic`·|c|² + Re(conj(`linear`)·c).
    """

    bias: Array
    quadratic: Array
    linear: Array
    gain: Array
    pull: Array


class Moments(NamedTuple):
    """Where the results go. All start at zero; an empty `var` or `covariance` is skipped."""

    codes: Array  # (samples, atoms)
    var: Array  # (samples, atoms)
    fit_var: Array  # (samples,): the summed variance of Φx
    covariance: Array  # (atoms, atoms), summed over the samples
    statistics: Array  # (3, atoms), as a prior's


@inlined
def _choose(match: Any, slabs: Any, odds: Any, bits: Any, flags: Any, chosen: Any) -> Any:
    """List the probable atoms of one effect, and leave their odds in `odds`.

    Returns their number, the probability of using one, the odds' normaliser and the best log odds.
    """
    real, bias, quadratic, linear = odds.dtype.type, slabs.bias, slabs.quadratic, slabs.linear
    for j in range(len(match)):
        c = match[j]
        odds[j] = (
            bias[j] + quadratic[j] * abs2(c) + linear[j].real * c.real + linear[j].imag * c.imag
        )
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
    matches: Any, gram: Any, slabs: Any, most: int, sweeps: int, tolerance: float,
    odds: Any, bits: Any, out: Any,
) -> None:  # fmt: skip
    """Infer up to `most` effects for each row of `matches`, which is overwritten.

    `odds` is a real buffer, one longer than the atoms are many, and `bits` views it as integers.
    """
    atoms, widest = matches.shape[1], int(1 / _NEGLIGIBLE) + 1
    flags, counts = np.zeros(atoms, np.uint8), np.zeros(most, np.int64)
    chosen, shares = np.zeros((most, widest), np.int64), np.zeros((most, widest), odds.dtype)
    centres, echoes = np.zeros((most, widest), gram.dtype), np.zeros((most, atoms), gram.dtype)
    strength, gain, pull = np.zeros(most, odds.dtype), slabs.gain, slabs.pull
    for t in range(len(matches)):
        match, used = matches[t], 0
        for _ in range(sweeps):
            shift = 0.0
            for k in range(most):
                echo, new = echoes[k], k == used
                if not new:
                    for j in range(atoms):
                        match[j] += echo[j]
                counts[k], likely, total, top = _choose(match, slabs, odds, bits, flags, chosen[k])
                echo[:] = 0
                for i in range(counts[k]):
                    atom = chosen[k, i]
                    shares[k, i], centres[k, i] = (
                        odds[atom] / total,
                        gain[atom] * match[atom] + pull[atom],
                    )
                    x, column = shares[k, i] * centres[k, i], gram[atom]
                    for j in range(atoms):
                        echo[j] += x * column[j]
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
            _record(t, chosen[k, : counts[k]], shares[k], centres[k], gain, echoes[k], out)


@inlined
def _record(t: int, chosen: Any, shares: Any, centres: Any, gain: Any, echo: Any, out: Any) -> None:
    codes, var, fit_var, covariance, statistics = out
    for i in range(len(chosen)):
        atom, x = chosen[i], shares[i] * centres[i]
        square = shares[i] * (abs2(centres[i]) + gain[atom])
        codes[t, atom] += x
        fit_var[t] += square - (np.conj(x) * echo[atom]).real
        if var.size:
            var[t, atom] += max(square - abs2(x), 0)
        if covariance.size:
            statistics[0, atom] += shares[i]
            statistics[1, atom] += x
            statistics[2, atom] += square
            covariance[atom, atom] += square
            for other in range(len(chosen)):
                covariance[atom, chosen[other]] -= np.conj(x) * shares[other] * centres[other]
