"""daskamp beside convex, greedy and probabilistic methods. The figures go to `docs/`."""

import warnings
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import Lasso

from benchmarks import planted, scores, textbook
from benchmarks.rivals import CODERS, LEARNERS
from benchmarks.timing import fastest, header, row, timed, verdict
from daskamp import channels, priors, recover

DOCS = Path(__file__).parents[1] / "docs"
_LINES = {"Message passing": "*-", "Convex": "o-", "Greedy": "s--", "Probabilistic": "^:"}


def _first(problem, count):
    return replace(problem, data=problem.data[:count], codes=problem.codes[:count])


def _atoms_gap(atoms, problem):
    return planted.atom_error(atoms, problem.components)[0] - planted.known_codes_bound(problem)


def _codes_gap(codes, problem, count=2000):
    """In dB over an oracle that is told the supports."""
    some = _first(problem, count)
    errors = codes[:count] - some.codes, scores.oracle_codes(some, some.data) - some.codes
    return 10 * np.log10(np.sum(errors[0] ** 2) / np.sum(errors[1] ** 2))


def _front(rival, problem, gap):
    """(seconds, gap, setting) of the settings that no other beats in both, fastest first."""
    points = []
    with warnings.catch_warnings(action="ignore"):
        rival.run(_first(problem, 600), *rival.grid[0])  # imports and compiles
        for setting in rival.grid:
            found, seconds = timed(rival.run, problem, *setting)
            points.append((seconds / (rival.signals / 1e6 or 1), gap(found, problem), setting))
    points.sort()
    return [point for at, point in enumerate(points) if all(point[1] < p[1] for p in points[:at])]


def comparison(seeds):
    figure, best = Figure(figsize=(12, 5.4), layout="constrained"), []
    tasks = [
        ("Learning 72 atoms", LEARNERS, (40, 72, 5, 8000), _atoms_gap, "Seconds"),
        ("Coding at 100 × 220", CODERS, (100, 220, 14, 20_000), _codes_gap, "µs a signal"),
    ]
    for axes, (title, rivals, shape, gap, unit) in zip(figure.subplots(1, 2), tasks, strict=True):
        problem, gaps = planted.dictionary(*shape, 30, seeds[0]), {}
        header("Method", "Family", "Least gap, dB", unit, "At the setting")
        for name, rival in rivals.items():
            times, errors, settings = zip(
                *_front(rival, _first(problem, rival.signals or None), gap), strict=True
            )
            row(
                name,
                rival.family,
                f"{errors[-1]:.1f}",
                f"{times[-1]:.3g}",
                ", ".join(map(str, settings[-1])),
            )
            size = 16 if name == "daskamp" else 6
            axes.semilogx(times, errors, _LINES[rival.family], label=name.replace("`", ""), ms=size)
            gaps[name] = errors[-1]
        axes.set(title=title, xlabel=unit, ylabel="Error over an oracle's, dB")
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, fontsize="small")
        best.append(gaps["daskamp"] < min(gaps.values()) + 0.5)
    figure.savefig(DOCS / "comparison.png", dpi=80)
    return verdict("no method is 0.5 dB more accurate", all(best))


def sparsity_map(seeds):
    """The share found of 48 atoms of 32 features, at a peer's best setting in each cell."""
    nonzeros, lengths = (2, 5, 8, 11), (250, 500, 1500, 4500)
    figure = Figure(figsize=(13, 3.1), layout="constrained")
    panels = figure.subplots(1, len(LEARNERS), sharey=True)
    header("Method", "Cells with 95% of the atoms, of 16")
    for axes, (name, rival) in zip(panels, LEARNERS.items(), strict=True):
        # Its second length of run, which is 60 to 200 iterations.
        grid = [
            setting for setting in rival.grid if not setting or setting[1] == rival.settings[1][1]
        ]
        shares = np.zeros((len(nonzeros), len(lengths)))
        for cell in np.ndindex(shares.shape):
            problem = planted.dictionary(32, 48, nonzeros[cell[0]], lengths[cell[1]], 30, seeds[0])
            with warnings.catch_warnings(action="ignore"):
                found = [rival.run(problem, *setting) for setting in grid]
            shares[cell] = max(planted.atom_error(atoms, problem.components)[1] for atoms in found)
            axes.text(*cell[::-1], f"{shares[cell]:.0%}", ha="center", va="center", color="k")
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1.8, origin="lower")
        axes.set(title=name.partition(" `")[0], xlabel="Samples")
        axes.set_xticks(range(len(lengths)), lengths)
        axes.set_yticks(range(len(nonzeros)), nonzeros)
        row(name, int((shares >= 0.95).sum()))
    panels[0].set_ylabel("Non-zeros a sample")
    figure.savefig(DOCS / "sparsity-map.png", dpi=80)
    return True


def against_sampling(seeds):
    """Means and variances beside those of long Gibbs chains, with the true prior given to both."""
    header(
        "Method", "Squared distance of the means, over the variance", "Variance over the chains'"
    )
    problem, met = planted.dictionary(40, 70, 5, 300, 20, seeds[0], np.float64), []
    phi = problem.components.T
    beliefs = (priors.BernoulliGaussian(5 / 70, 0, 1), channels.GaussianNoise(problem.noise_var))
    mean, var = textbook.gibbs(problem.data, phi, 5 / 70, problem.noise_var, 2000)
    for method in "auto", "ep":
        found = recover(problem.data, phi, 0, *beliefs, method)
        distance, ratio = np.sum((found.mean - mean) ** 2) / var.sum(), found.var.sum() / var.sum()
        row(f"`{found.method}`", f"{distance:.2f}", f"{ratio:.2f}")
        met.append(distance < 0.3 and 0.8 < ratio < 1.25)
    return verdict("means within the error bars, and variances within 25%", all(met))


def batches(seeds):
    """`recover`, told nothing, beside the lasso's time and OMP's error at their best settings."""
    times, met = ("µs a signal", "`lasso`", "`omp`"), []
    header(
        "Φ",
        "K/M",
        *times,
        "Speed-up over `lasso`",
        "At 0.5 dB worse",
        "Gain over `omp`, dB",
        "`ep`, told",
    )
    for features, share in product((64, 150, 300), (0.08, 0.25)):
        length = 6_000_000 // features
        problem = planted.dictionary(features, 2 * features, share * features, length, 30, seeds[0])
        fronts = [
            _front(
                CODERS[name]._replace(signals=count),
                _first(problem, count),
                lambda x, p: _codes_gap(x, p, 1000),
            )
            for name, count in (("daskamp", length), ("SPAMS `lasso`", 1000), ("SPAMS `omp`", 3000))
        ]
        ours, lasso, omp = (front[-1] for front in fronts)
        hasty = next(point for point in fronts[1] if point[1] < lasso[1] + 0.5)
        speed, gain = lasso[0] / ours[0], omp[1] - ours[1]
        cells = [f"{one[0]:.1f}" for one in (ours, lasso, omp)]
        cells += [f"{speed:.1f}×", f"{hasty[0] / ours[0]:.1f}×", f"{gain:.1f}"]
        limit = f"{omp[1] - _least_gap(_first(problem, 1000), share / 2):.1f}" if gain < 1 else ""
        row(f"{features} × {2 * features}", share, *cells, limit)
        met.append(speed >= 5 and gain >= 1)
    return verdict("5× the lasso's speed, and 1 dB better than OMP", all(met))


def _least_gap(problem, rate):
    """That of the posterior mean under the true prior and noise, which no method beats."""
    beliefs = priors.BernoulliGaussian(rate, 0, 1), channels.GaussianNoise(problem.noise_var)
    return _codes_gap(recover(problem.data, problem.components.T, 0, *beliefs, "ep").mean, problem)


def one_signal(seeds):
    header("Non-zeros", "ms", "Gap, dB", "scikit-learn `Lasso`: ms", "Gap, dB")
    ratios = []
    for nonzeros in 20, 60:
        problem = planted.dictionary(250, 500, nonzeros, 10, 30, seeds[0], np.float64)
        phi, unit = np.asfortranarray(problem.components.T), problem.noise_var**0.5 / 250
        solvers = [lambda y, phi=phi: recover(y, phi).mean] + [
            lambda y, phi=phi, penalty=sigmas * unit: (
                Lasso(penalty, fit_intercept=False).fit(phi, y).coef_
            )
            for sigmas in (0.5, 0.8, 1.1, 1.5)
        ]
        runs = [partial(np.apply_along_axis, solve, 1, problem.data) for solve in solvers]
        with warnings.catch_warnings(action="ignore"):
            gaps = [_codes_gap(run(), problem) for run in runs]
            results = list(zip(gaps, 1e3 * fastest(runs, 15) / len(problem.data), strict=True))
        (gap, ours), (their_gap, theirs) = results[0], min(results[1:])
        row(nonzeros, *(f"{value:.1f}" for value in (ours, gap, theirs, their_gap)))
        ratios.append(ours / theirs)
    return verdict("no slower than Lasso at its best penalty", max(ratios) <= 1)
