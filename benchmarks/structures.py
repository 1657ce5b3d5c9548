"""Dictionaries with structure, and data with missing entries."""

import numpy as np

from benchmarks import peers, planted, scores, structured
from benchmarks.timing import header, row, timed, verdict
from daskamp import DictionaryLearning
from daskamp.priors import Chain, Groups, NonNegative, Tree

_HELD_OUT = 2000


def linked(seeds):
    header(
        "Case",
        "Denoising gap, dB",
        "Atom error, dB",
        "Seconds",
        "SPAMS: error, dB",
        "SPAMS: seconds",
    )
    met = []
    for case, prior in ("groups", Groups(4)), ("tree", Tree(2)), ("chain", Chain()):
        results = []
        for problem in map(getattr(structured, case), [seeds[0], *seeds]):  # the first compiles
            train, atoms = problem.data[:-_HELD_OUT], len(problem.components)
            model, seconds = timed(DictionaryLearning(atoms, prior=prior).fit, train)
            gap = scores.denoising_gap(model, problem, slice(-_HELD_OUT, None))
            results.append(
                [gap, planted.atom_error(model.components_, problem.components)[0], seconds]
            )
            if case != "chain" and len(results) > 1:
                theirs, seconds = timed(peers.spams_structured, train, atoms, case)
                results[-1] += [planted.atom_error(theirs, problem.components)[0], seconds]
        (gap, error), (_, _, seconds, *peer) = np.max(results[1:], 0)[:2], np.mean(results[1:], 0)
        row(
            case,
            *(f"{value:.1f}" for value in (gap, error, seconds, *peer)),
            *[""] * (2 - len(peer)),
        )
        met.append(not peer or (gap < 2 and error < peer[0] and 3 * seconds < peer[1]))
    return verdict(
        "within 2 dB of the oracle; better atoms than SPAMS in a third of its time", all(met)
    )


def _cases(seed):
    """Each with its problem, its settings, and the most that its gap may be."""
    easy = planted.dictionary(*planted.DICTIONARY_CASES["easy"], seed=seed)
    sparse, base = structured.double_sparse(seed=seed)
    both = {"prior": NonNegative(), "atom_prior": NonNegative()}
    return {
        "`easy`, 20% missing": (easy, structured.with_gaps(easy.data, 0.2, seed), {}, 4),
        "`double_sparse`, told the base": (sparse, sparse.data, {"base": base}, -5),
        "`non_negative`, told nothing": (plain := structured.non_negative(seed), plain.data, {}, 5),
        "`non_negative`, told both are": (plain, plain.data, both, 5),
    }


def imperfect(seeds):
    header("Case", "Gap, dB", "Target, dB", "Seconds")
    cases, met = [_cases(seed) for seed in [seeds[0], *seeds]], []  # the first compiles
    for name in cases[0]:
        results = []
        for problem, data, settings, most in (case[name] for case in cases):
            model, seconds = timed(
                DictionaryLearning(len(problem.components), **settings).fit, data
            )
            results.append((scores.gap(model, problem), seconds, most))
        gaps, seconds, _ = np.transpose(results[1:])
        row(name, f"{gaps.max():.1f}", results[0][2], f"{seconds.mean():.2f}")
        met.append(gaps.max() < results[0][2])
    return verdict("each gap under its target", all(met))
