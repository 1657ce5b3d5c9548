"""`recover`, the theory and the designs, against their targets. Trials number 20 a seed."""

import os
import sys
import tracemalloc
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
import skimage

import daskamp
from benchmarks import peers, sensing
from benchmarks.sensing import error_db, sensed
from benchmarks.timing import header, row, timed, verdict
from daskamp.operators import DCT, Wavelet

sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
import designed_measurements
import matrix_error
import phase_transition
import state_evolution


def _trials(seeds):
    return [20 * seed + trial for seed in seeds for trial in range(20)]


def _runs(case, seeds):
    problems = [sensed(*case, trial) for trial in _trials(seeds)]
    with warnings.catch_warnings(action="ignore"):
        daskamp.recover(problems[0].y, problems[0].phi)  # compile
        found, seconds = zip(
            *(timed(daskamp.recover, each.y, each.phi) for each in problems), strict=True
        )
    errors = [error_db(run.mean, each.x) for run, each in zip(found, problems, strict=True)]
    method = Counter(run.method for run in found).most_common(1)[0][0]
    return (
        problems,
        errors,
        (method, f"{1e3 * np.median(seconds):.0f}", sum(run.failed for run in found)),
    )


def usual_matrices(seeds):
    header("Φ", "Method", "ms", "Failed", "Median error, dB", "Support oracle")
    gaps = []
    for name, case in sensing.USUAL.items():
        problems, errors, cells = _runs(case, seeds)
        oracle = np.median([error_db(sensing.support_oracle(each), each.x) for each in problems])
        row(name, *cells, f"{np.median(errors):.1f}", f"{oracle:.1f}")
        gaps.append(np.median(errors) - oracle)
    return verdict(f"within 2 dB of the oracle ({max(gaps):.1f})", max(gaps) <= 2)


def hard_matrices(seeds):
    """Also the sparse matrices in the folder `matrices` of DASKAMP_DATA, if that is set."""
    cases, holds = dict(sensing.HARD), []
    for path in sorted(Path(os.environ.get("DASKAMP_DATA", "absent"), "matrices").glob("*.mtx")):
        cases[path.stem] = lambda *_, phi=scipy.sparse.csr_array(scipy.io.mmread(path)): phi, 0.1  # noqa: B008
    header("Φ", "Method", "ms", "Failed", "Median error, dB", "Worst", "Lasso", "OMP")
    for name, case in cases.items():
        problems, errors, cells = _runs(case, seeds)
        some = problems[: 4 if problems[0].dense.size > 2e5 else None]
        with warnings.catch_warnings(action="ignore"):
            paths = [
                peers.sparse_paths(each.dense, each.y, np.count_nonzero(each.x)) for each in some
            ]
        tuned = [
            np.median(
                [
                    [error_db(x, each.x) for x in path[peer]]
                    for path, each in zip(paths, some, strict=True)
                ],
                0,
            ).min()
            for peer in (0, 1)
        ]
        row(name, *cells, *(f"{value:.1f}" for value in (np.median(errors), max(errors), *tuned)))
        holds.append(np.median(errors[: len(some)]) <= min(tuned) and max(errors) < 10)
    return verdict("no divergence, and no worse than the better peer", all(holds))


def theory(seeds):
    rng = np.random.default_rng(seeds)
    measured = state_evolution.errors(rng, state_evolution.gaussian(rng, 4000), 100, "gamp")
    gap = abs(measured - state_evolution.predicted()).max()
    holds = [verdict(f"state evolution within 1 dB ({gap:.2f})", gap <= 1)]
    for name, wanted in ("laplace", 0.3857), ("bernoulli-gaussian", 0.6345):
        computed = daskamp.theory.phase_transition(0.5, name)
        found = phase_transition.transition(rng, name, 0.5, 2000, 15)
        close = abs(computed - wanted) <= 0.002 and abs(found - computed) <= 0.03
        holds.append(verdict(f"{name}: computed {computed:.4f}, measured {found:.3f}", close))
    return all(holds)


def uncertain_matrix(seeds):
    rng = np.random.default_rng(seeds)
    trials = [matrix_error.trial(rng, -15) for _ in _trials(seeds)]
    robust, naive = np.median([[error_db(run.mean, x) for run in runs] for x, *runs in trials], 0)
    honesty = sum(np.sum((run.mean - x) ** 2) for x, run, _ in trials) / sum(
        run.var.sum() for _, run, _ in trials
    )
    return all(
        [
            verdict(f"below -40 dB ({robust:.1f}; as noise, {naive:.1f})", robust < -40),
            verdict(f"error over variance 0.8 to 1.25 ({honesty:.2f})", 0.8 <= honesty <= 1.25),
        ]
    )


def design(seeds):
    holds = []
    for told in True, False:
        rng = np.random.default_rng(seeds)
        trials = [designed_measurements.trial(rng, [40], told) for _ in _trials(seeds)]
        random, designed = np.median([(random[-1], designed[0]) for random, designed in trials], 0)
        claim = f"40 designed rows ({designed:.1f} dB) beat 80 random ({random:.1f}), "
        holds.append(
            verdict(
                claim + ("told" if told else "learning") + " the prior and noise", designed < random
            )
        )
    return all(holds)


def image(seeds):
    picture = skimage.data.camera().astype(float)
    measure = DCT(picture.shape, picture.size * 3 // 10, scramble=True, seed=seeds[0])
    basis = Wavelet(picture.shape)
    y = measure @ picture.ravel()
    found, seconds = timed(daskamp.recover, y, measure @ basis)
    psnr = 10 * np.log10(255**2 / np.mean((basis @ found.mean - picture.ravel()) ** 2))
    tracemalloc.start()
    daskamp.recover(y, measure @ basis)
    copies = tracemalloc.get_traced_memory()[1] / picture.nbytes
    tracemalloc.stop()
    return verdict(
        f"under 50 copies of the image ({copies:.0f}; {psnr:.1f} dB in {seconds:.1f} s)",
        copies < 50,
    )
