"""Learn a dictionary from your own zarr store, on your own cluster. Copy this and edit it.

    python learn_dictionary.py data.zarr -n 128 -o model.zarr --scheduler tls://host:8786

The store holds one sample a row. Every worker needs daskamp installed, and must see the store and
the output at the same paths. Without --scheduler the job runs on this machine's cores.
"""

import argparse
import sys
from contextlib import nullcontext

import xarray
from distributed import Client

import daskamp


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a zarr store of shape (samples, features)")
    parser.add_argument("-n", "--atoms", type=int, required=True)
    parser.add_argument("-o", "--output", required=True)
    parser.add_argument("--scheduler", help="the address of a dask scheduler")
    job = parser.parse_args()

    # Any distributed.Client will do, such as one from dask-jobqueue or dask-kubernetes.
    with Client(job.scheduler) if job.scheduler else nullcontext():
        model = daskamp.DictionaryLearning(job.atoms, progress=True)
        print(model.plan(job.data, with_codes=True))
        model.fit_to_store(job.data, job.output, with_codes=True)  # a second run would resume

        result = xarray.open_zarr(job.output)
        clearly_used = abs(result.codes) ** 2 > 9 * result.codes_var
        print(f"{model.stop_reason_}, by the {model.method_} method")
        print(f"noise variance: {model.noise_var_:.3g}")
        print(f"atoms a sample: {float(clearly_used.sum('atom').mean()):.1f}")
        print(f"largest expected error of an atom: {model.components_var_.sum(1).max() ** 0.5:.2%}")


if __name__ == "__main__":
    try:
        main()
    except daskamp.InputError as error:
        sys.exit(str(error))
