"""What the examples share: their options, their draws and their score."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def options(doc, trials=None, **positional):
    """The command line, and a generator seeded from it."""
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    for name, meaning in positional.items():
        parser.add_argument(name, type=Path, help=meaning)
    parser.add_argument("-o", "--output", type=Path, default=Path(parser.prog).with_suffix(".png"))
    if trials:
        parser.add_argument("--trials", type=int, default=trials)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    return given, np.random.default_rng([given.seed, 1])


def sparse_signals(rng, count, n, nonzeros):
    support = rng.permuted(np.tile(np.arange(n) < nonzeros, (count, 1)), axis=1)
    return rng.standard_normal((count, n)) * support


def error_db(found, truth, axis=None):
    ratio = np.sum(abs(found - truth) ** 2, axis) / np.sum(abs(truth) ** 2, axis)
    return 10 * np.log10(np.maximum(ratio, 1e-30))


def atom_errors_db(found, truth):
    """For each true atom, 1 - cos² with the nearest that was found, best first."""
    cosines = abs(found @ truth.T).max(0) / np.linalg.norm(truth, axis=1)
    return np.sort(10 * np.log10(np.maximum(1 - cosines**2, 1e-12)))


def compare_atoms(title, models, truth, path):
    axes = chart(title, "True atoms, best first", "Error, dB")
    for name, model in models.items():
        errors = atom_errors_db(model.components_, truth)
        print(f"{name}: the median atom's error is {np.median(errors):.1f} dB")
        axes.plot(errors, label=name)
    save(axes, path)


def chart(title, xlabel, ylabel):
    axes = Figure(figsize=(7.5, 5), layout="constrained").subplots()
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
    axes.grid(alpha=0.3)
    return axes


def save(axes, path):
    axes.legend()
    axes.figure.savefig(path, dpi=120)
    print(f"Wrote {path}")
