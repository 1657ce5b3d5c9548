"""Accuracy and time on planted dictionaries, beside SPAMS."""

import numpy as np
from scipy.stats import gmean

from benchmarks import peers, planted, structured
from benchmarks.timing import header, row, timed, verdict
from daskamp import DictionaryLearning


def ours(problem):
    return DictionaryLearning(len(problem.components)).fit(problem.data).components_


def measure(problems, learn):
    """The worst gap to the bound in dB, the least share of atoms found, and the mean time."""
    results = []
    for problem in problems:
        atoms, seconds = timed(learn, problem)
        error, share = planted.atom_error(atoms, problem.components)
        results.append((error - planted.known_codes_bound(problem), share, seconds))
    gaps, shares, seconds = np.transpose(results)
    return gaps.max(), shares.min(), seconds.mean()


def warm_up(dtype):
    """Through `timed`, whose choice of a scheduler makes dask import `distributed` once."""
    timed(ours, planted.dictionary(24, 30, 2, 2000, 30, dtype=dtype))


def beside_spams(seeds):
    warm_up(np.float32)
    warm_up(np.float64)
    header(
        "Case", "Gap, dB", "Atoms found", "Seconds", "SPAMS gap, dB", "SPAMS seconds", "Speed-up"
    )
    accurate, speed_ups = True, {}
    for case in [*planted.DICTIONARY_CASES, "uneven", "coherent"]:
        shape = planted.DICTIONARY_CASES.get(case)
        problems = [
            planted.dictionary(*shape, seed=seed) if shape else getattr(structured, case)(seed=seed)
            for seed in seeds
        ]
        gap, share, seconds = measure(problems, ours)
        their_gap, _, theirs = measure(
            problems, lambda p, case=case: peers.spams_dictionary(p.data, len(p.components), case)
        )
        accurate &= gap < 3.5 and share == 1
        speed_ups[case] = theirs / seconds
        row(
            case,
            f"{gap:.1f}",
            f"{share:.0%}",
            f"{seconds:.2f}",
            f"{their_gap:.1f}",
            f"{theirs:.2f}",
            f"{theirs / seconds:.1f}×",
        )
    six = [speed_ups[case] for case in planted.DICTIONARY_CASES]
    return all(
        [
            verdict("every atom, within 3.5 dB of the bound", accurate),
            verdict(f"10× SPAMS in geometric mean ({gmean(six):.1f}×)", gmean(six) >= 10),
            verdict(f"no case under 3× ({min(six):.1f}×)", min(six) >= 3),
            verdict(
                "uneven and coherent no slower",
                min(speed_ups["uneven"], speed_ups["coherent"]) >= 1,
            ),
        ]
    )


def other_types(seeds):
    dtypes, accurate = (np.float64, np.complex64, np.complex128), True
    header("Case", *(f"{dtype.__name__}: gap in dB, seconds" for dtype in dtypes))
    for dtype in dtypes:
        warm_up(dtype)
    for case, shape in planted.DICTIONARY_CASES.items():
        cells = []
        for dtype in dtypes:
            problems = (planted.dictionary(*shape, seed=seed, dtype=dtype) for seed in seeds)
            gap, share, seconds = measure(problems, ours)
            accurate &= gap < 3.5 and share == 1
            cells.append(f"{gap:.1f}, {seconds:.2f}")
        row(case, *cells)
    return verdict("every atom, within 3.5 dB of the bound", accurate)
