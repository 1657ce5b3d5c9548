"""Planted calibration problems in zarr stores, too large to be drawn at once."""

import numpy as np
import zarr

from benchmarks import planted


def write_planted(folder, shape, seed, chunks):
    """`shape` is (features, atoms, non-zeros, samples). Writes data.zarr and nominal.npy.

    Returns the true atoms, and the error in dB that least squares told the codes would have.
    """
    features, atoms, active, length = shape
    few = planted.calibration(features, atoms, active, 1, 30, -10, seed)
    rng, truth = np.random.default_rng([seed, 0x5CA1E]), few.components.astype(np.float32)
    folder.mkdir()
    np.save(folder / "nominal.npy", few.nominal.T)
    store = zarr.create_array(
        folder / "data.zarr", shape=(length, features), chunks=chunks, dtype="f4", compressors=None
    )
    step = store.chunks[0] * max(2**22 // features // store.chunks[0], 1)
    for start in range(0, length, step):
        rows = min(step, length - start)
        codes = (rng.random((rows, atoms), np.float32) < active / atoms).astype(np.float32)
        codes[codes > 0] = rng.standard_normal(int(codes.sum(dtype=int)), np.float32)
        noise = few.noise_var**0.5 * rng.standard_normal((rows, features), np.float32)
        store[start : start + rows] = codes @ truth + noise
    return truth, 10 * np.log10(features * few.noise_var * atoms / active / max(length - atoms, 1))
