"""Calibration beside SPAMS and the known-codes bound, and whether the variances are honest."""

import numpy as np

from benchmarks import peers, planted, scores, structured
from benchmarks.timing import header, row, timed, verdict
from daskamp import Calibration, DictionaryLearning


def _calibrated(problem, structure="entries"):
    return Calibration(problem.nominal.T, structure).fit(problem.data)


def _spams_run(problem, case):
    atoms, seconds = timed(
        peers.spams_dictionary, problem.data, len(problem.nominal), case, problem.nominal
    )
    return planted.atom_error(atoms, problem.components)[0] - planted.known_codes_bound(
        problem
    ), seconds


def beside_spams(seeds):
    for dtype in np.float32, np.complex64:  # compile
        for length in 200, 2000:
            _calibrated(planted.calibration(24, 32, 2, length, 30, -10, dtype=dtype))
    header(
        "Case",
        "Method",
        "Gap, dB",
        "Seconds",
        "SPAMS gap, dB",
        "SPAMS seconds",
        "Speed-up",
        "Complex: gap, dB",
        "Complex: seconds",
    )
    gaps, speed_ups = [], []
    for case, shape in planted.CALIBRATION_CASES.items():
        runs = []
        for seed in seeds:
            real, other = (
                planted.calibration(*shape, seed, dtype) for dtype in (np.float32, np.complex64)
            )
            (fit, seconds), (second, more) = timed(_calibrated, real), timed(_calibrated, other)
            runs.append(
                [
                    scores.gap(fit, real),
                    seconds,
                    *_spams_run(real, case),
                    scores.gap(second, other),
                    more,
                ]
            )
        worst, mean = np.max(runs, 0), np.mean(runs, 0)
        gaps += [worst[0], worst[4]]
        speed_ups.append(mean[3] / mean[1])
        row(
            case,
            fit.method_,
            f"{worst[0]:.1f}",
            f"{mean[1]:.2f}",
            f"{worst[2]:.1f}",
            f"{mean[3]:.2f}",
            f"{speed_ups[-1]:.1f}×",
            f"{worst[4]:.1f}",
            f"{mean[5]:.2f}",
        )
    overall = np.exp(np.mean(np.log(speed_ups)))
    return all([
        verdict(f"within 3 dB of the bound (worst {max(gaps):.1f})", max(gaps) <= 3),
        verdict(f"5× SPAMS in geometric mean ({overall:.1f}×)", overall >= 5),
        verdict(f"no case under 2× ({min(speed_ups):.1f}×)", min(speed_ups) >= 2),
    ])  # fmt: skip


def gains(seeds):
    header("Gains", "Gap, dB", "Seconds")
    worst = 0
    for dtype in np.float64, np.complex128:
        problems = [structured.gains(seed, dtype) for seed in seeds]
        _calibrated(problems[0], "gains")  # compile
        fits, seconds = zip(
            *(timed(_calibrated, problem, "gains") for problem in problems), strict=True
        )
        gap = max(map(scores.gains_gap, fits, problems))
        row(np.dtype(dtype).name, f"{gap:.1f}", f"{np.mean(seconds):.2f}")
        worst = max(worst, gap)
    return verdict("within 3 dB of least squares told the signals", worst <= 3)


def variances(seeds):
    header("Case", "90% intervals hold", "Codes: error over variance")
    found = []
    for case, shape in {**planted.CALIBRATION_CASES, **planted.DICTIONARY_CASES}.items():
        runs = []
        for seed in seeds:
            if case in planted.CALIBRATION_CASES:
                fit = _calibrated(problem := planted.calibration(*shape, seed))
            else:
                fit = DictionaryLearning(shape[1]).fit(
                    (problem := planted.dictionary(*shape, seed)).data
                )
            runs.append([scores.coverage(fit, problem), scores.code_honesty(fit, problem)])
        low, high = np.min(runs, 0), np.max(runs, 0)
        row(case, f"{100 * low[0]:.1f} to {high[0]:.1%}", f"{low[1]:.2f} to {high[1]:.2f}")
        found += runs
    low, high = np.min(found, 0), np.max(found, 0)
    return all([
        verdict("intervals hold 85 to 95%", low[0] >= 0.85 and high[0] <= 0.95),
        verdict("error over variance 0.8 to 1.25", low[1] >= 0.8 and high[1] <= 1.25),
    ])  # fmt: skip
