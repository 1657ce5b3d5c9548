"""Completion beside cmfrec, on planted matrices and on film ratings, and how its cost grows."""

import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers, processes, structured
from benchmarks.planted import _normal, _rng
from benchmarks.timing import header, row, timed, verdict
from daskamp import MatrixCompletion
from daskamp.channels import Outliers

MEMORY = 600e6


def planted(shape, rank, seen, noise=0.0, seed=0, dtype=np.float64):
    """A matrix with NaN where it is missing, and the clean one."""
    rng = _rng(seed)
    clean = _normal(rng, (shape[0], rank), dtype) @ _normal(rng, (rank, shape[1]), dtype)
    noisy = clean + noise * _normal(rng, shape, dtype)
    return np.where(rng.random(shape) < seen, noisy, np.nan).astype(dtype), clean


def planted_ratings(count, users, items, rank=6, seed=0):
    """A table of user, item, rating and clean value, with some ids far more common than others."""
    rng = _rng(seed)
    popularity = (np.exp(rng.standard_normal(size)) for size in (users, items))
    user, item = (rng.choice(len(p), count, p=p / p.sum()) for p in popularity)
    left, right = (rng.standard_normal((rank + 1, size)) for size in (users, items))
    clean = 3.5 + 0.4 * (left[0, user] + right[0, item])
    for u, v in zip(left[1:], right[1:], strict=True):
        clean += 0.7 / rank**0.5 * u[user] * v[item]
    rating = clean + 0.5 * rng.standard_normal(count)
    return pd.DataFrame({"user": user, "item": item, "rating": rating, "clean": clean})


def as_table(matrix):
    rows, columns = np.nonzero(~np.isnan(matrix))
    return pd.DataFrame({"user": rows, "item": columns, "rating": matrix[rows, columns]})


def error_db(found, truth):
    return float(10 * np.log10(np.sum(abs(found - truth) ** 2) / np.sum(abs(truth) ** 2)))


def _compile():
    for method in "amp", "variational":
        MatrixCompletion(method=method).fit(planted((60, 40), 2, 0.7)[0])


def _cmfrec(table, **settings):
    import cmfrec

    named = table.iloc[:, :3].set_axis(["UserId", "ItemId", "Rating"], axis=1)
    return cmfrec.CMF(nthreads=1, verbose=False, **settings).fit(named)


def films(seeds):
    folder = Path(os.environ.get("DASKAMP_DATA", "absent"), "movielens")
    if not folder.exists():
        print("\nskipped: DASKAMP_DATA does not hold movielens")
        return True
    _compile()
    table = pd.read_csv(folder / "ratings.csv")
    train, test = table[table.index % 10 != 9], table[table.index % 10 == 9]
    header("Seed", "Rank", "RMSE", "In 90% intervals", "Seconds", "cmfrec RMSE", "cmfrec seconds")
    runs = []
    for seed in seeds:
        model, seconds = timed(MatrixCompletion(random_state=seed).fit, train)
        mean, var = model.posterior(test.userId, test.movieId)
        guess, theirs = timed(peers.cmfrec_ratings, train, test)
        ours, other = (np.mean((found - test.rating) ** 2) ** 0.5 for found in (mean, guess))
        held = np.mean(abs(mean - test.rating) < 1.6449 * var**0.5)
        runs.append((ours, held, seconds / theirs))
        cells = f"{ours:.4f}", f"{held:.1%}", f"{seconds:.2f}", f"{other:.4f}", f"{theirs:.2f}"
        row(seed, model.rank_, *cells)
    errors, held, ratios = np.transpose(runs)
    return all([
        verdict("RMSE of 0.825 or less", errors.max() <= 0.825),
        verdict("in no more than 3× cmfrec's time", ratios.mean() <= 3),
        verdict("90% intervals hold 87 to 93%", (abs(held - 0.9) <= 0.03).all()),
    ])  # fmt: skip


def noise_free(seeds):
    """cmfrec is told the rank. More iterations gain it only a few dB."""
    _compile()
    header("Rank", "Found", "Error, dB", "Sweeps", "Seconds", "cmfrec, dB", "cmfrec seconds")
    plain = {"user_bias": False, "item_bias": False, "center": False, "niter": 30, "lambda_": 0.1}
    results = {}
    for rank in 5, 20, 40, 45:
        runs = []
        for seed in seeds:
            matrix, clean = planted((1000, 1000), rank, 0.1, seed=seed)
            table = as_table(matrix)
            model, seconds = timed(MatrixCompletion().fit, table)
            peer, theirs = timed(lambda t, k: _cmfrec(t, k=k, **plain), table, rank)
            guess = peer.predict(*np.indices(clean.shape).reshape(2, -1)).reshape(clean.shape)
            errors = error_db(model.denoise().mean, clean), error_db(guess, clean)
            runs.append((model.rank_, errors[0], len(model.history_), seconds, errors[1], theirs))
        worst, mean = np.max(runs, 0), np.mean(runs, 0)
        results[rank] = worst[1], mean[5] / mean[3], mean[4]
        cells = f"{worst[0]:.0f}", f"{worst[1]:.0f}", f"{mean[2]:.0f}", f"{mean[3]:.2f}"
        row(rank, *cells, f"{mean[4]:.0f}", f"{mean[5]:.2f}")
    error, speed, theirs = results[20]
    return all([
        verdict("below -80 dB up to rank 45", max(run[0] for run in results.values()) < -80),
        verdict("at rank 20, 2× cmfrec's speed and more accurate", speed >= 2 and error < theirs),
    ])  # fmt: skip


def robust(seeds):
    _compile()
    header("Seed", "Rank", "Error, dB", "Sweeps", "Seconds")
    errors = []
    for seed in seeds:
        data, clean = structured.outliers(seed)
        model, seconds = timed(MatrixCompletion(channel=Outliers()).fit, data)
        errors.append(error_db(model.denoise().mean, clean))
        row(seed, model.rank_, f"{errors[-1]:.0f}", len(model.history_), f"{seconds:.2f}")
    return verdict("below -80 dB with outliers", max(errors) < -80)


def many_ratings(seeds):
    """Users grow with the ratings, and items with their square root."""
    _compile()
    header(
        "Ratings",
        "Rank",
        "Sweeps",
        "CPU seconds",
        "On 2 workers: seconds",
        "Worker MB",
        "Client MB",
    )
    times, peaks = [], []
    for count in 200_000, 2_000_000, 20_000_000:
        table = planted_ratings(count, count // 140, int(6 * count**0.5), seed=seeds[0])
        model, seconds = timed(MatrixCompletion().fit, table)
        with tempfile.TemporaryDirectory() as folder:
            table.iloc[:, :3].to_parquet(Path(folder, "ratings.parquet"))
            job = f"complete ratings.parquet -o m.zarr --workers 2 --memory {MEMORY:.0f}"
            usage = processes.daskamp(job, folder)
        assert re.search(rf"Rank {model.rank_} ", usage.output)
        times.append(seconds)
        peaks.append(usage.worker)
        cells = f"{usage.seconds:.0f}", f"{usage.worker / 1e6:.0f}", f"{usage.client / 1e6:.0f}"
        row(f"{count:,}", model.rank_, len(model.history_), f"{seconds:.1f}", *cells)
    return all([
        verdict("10× the ratings in under 12× the time", np.diff(np.log(times)).max() < np.log(12)),
        verdict("within --memory", max(peaks) < MEMORY),
    ])  # fmt: skip
