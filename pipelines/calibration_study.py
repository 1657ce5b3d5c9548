"""What the calibration examples share: simulate snapshots, calibrate, and draw before and after."""

from pathlib import Path

import numpy as np
from figures import error_db
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import daskamp

SNAPSHOTS, PILOTS, TESTS = 20_000, 200, 1000


def gaussian(rng, shape, like):
    draw = rng.standard_normal(shape)
    return (draw + 1j * rng.standard_normal(shape)) / 2**0.5 if np.iscomplexobj(like) else draw


def snapshots(rng, phi, count, active, snr_db):
    """Sparse signals, and what the instrument records of them."""
    shape = count, phi.shape[1]
    signals = gaussian(rng, shape, phi) * (rng.random(shape) < active / shape[1])
    clean = signals @ phi.T
    noise = np.sqrt(np.mean(abs(clean) ** 2) / 10 ** (snr_db / 10))
    return signals, clean + noise * gaussian(rng, clean.shape, phi)


def study(title, truth, nominal, active, snr_db, rng, output: Path):
    signals, data = snapshots(rng, truth, SNAPSHOTS, active, snr_db)
    # Unknown signals cannot tell a column's scale and phase. A few known ones, the pilots, do.
    signals[PILOTS:] = np.nan
    fit = daskamp.Calibration(nominal).fit(data, codes=signals)

    signals, data = snapshots(rng, truth, TESTS, active, snr_db)
    before, after = daskamp.recover(data, nominal), daskamp.recover(data, fit)
    errors = [error_db(phi, truth) for phi in (nominal, fit.phi_)]
    errors += [error_db(posterior.mean, signals) for posterior in (before, after)]
    print("matrix error: {:.1f} dB nominal, {:.1f} dB calibrated".format(*errors[:2]))
    print("signal error: {:.1f} dB before, {:.1f} dB after".format(*errors[2:]))

    figure = Figure(figsize=(13, 9), layout="constrained")
    figure.suptitle(
        f"{title}: {SNAPSHOTS:,} snapshots at {snr_db} dB, of which {PILOTS} are pilots"
    )
    axes = figure.subplot_mosaic("TNC;Sne;BBB;AAA", height_ratios=[3, 3, 1.5, 1.5])
    _draw_matrices(figure, axes, truth, nominal, fit, errors)
    shown = np.argsort(np.count_nonzero(signals, 1))[TESTS // 2]  # a typical signal
    for key, name, posterior, error in (
        ("B", "before", before, errors[2]),
        ("A", "after", after, errors[3]),
    ):
        _draw_signal(axes[key], signals[shown], posterior.mean[shown], posterior.var[shown])
        axes[key].set_title(
            f"A new signal, {name} calibration (error over {TESTS}: {error:.1f} dB)"
        )
    axes["B"].legend(loc="upper right", ncols=2)
    axes["A"].sharey(axes["B"])
    figure.savefig(output, dpi=110)
    print(f"Wrote {output}")


def _draw_matrices(figure, axes, truth, nominal, fit, errors):
    top = np.quantile(abs(truth), 0.999)
    for key, name, phi in (
        ("T", "True", truth),
        ("N", "Nominal", nominal),
        ("C", "Calibrated", fit.phi_),
    ):
        picture = axes[key].imshow(abs(phi), vmin=0, vmax=top, aspect="auto", interpolation="none")
        axes[key].set(title=f"{name} |Φ|", xlabel="column", ylabel="sensor")
    figure.colorbar(picture, ax=axes["C"])
    for key, name, values in [
        ("S", "Standard deviation of the calibrated", fit.phi_var_**0.5),
        ("n", f"Error of the nominal ({errors[0]:.1f} dB)", abs(nominal - truth)),
        ("e", f"Error of the calibrated ({errors[1]:.1f} dB)", abs(fit.phi_ - truth)),
    ]:
        picture = axes[key].imshow(
            values, "magma", LogNorm(1e-5 * top, top), aspect="auto", interpolation="none"
        )
        axes[key].set(title=name, xlabel="column", ylabel="sensor")
    figure.colorbar(picture, ax=axes["e"])


def _draw_signal(axes, truth, mean, var):
    index, spread = np.arange(len(truth)), 1.645 * np.sqrt(var / (1 + np.iscomplexobj(truth)))
    axes.vlines(index, 0, truth.real, "0.6", linewidth=3, label="true")
    axes.errorbar(
        index, mean.real, spread, fmt=".", markersize=4, label="recovered, with 90% interval"
    )
    axes.set(ylabel="real part" if np.iscomplexobj(truth) else "value")
