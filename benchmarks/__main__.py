"""Run the benchmarks, print Markdown tables, and exit with 1 if a target is missed."""

import argparse
import sys

from threadpoolctl import threadpool_limits

from benchmarks import calibration, comparison, completion, recovery, scale, structures, variations
from benchmarks.dictionaries import beside_spams, other_types
from benchmarks.growth import growth
from benchmarks.inner_loop import inner_loop
from benchmarks.interfaces import gigabyte, interfaces, two_cores
from benchmarks.photographs import inpainting, photographs

ALL = {
    "dictionaries": beside_spams,
    "types": other_types,
    "calibration": calibration.beside_spams,
    "gains": calibration.gains,
    "variances": calibration.variances,
    "beyond-memory": scale.beyond_memory,
    "stateful": scale.stateful,
    "scheduling": scale.scheduling,
    "recovery": recovery.usual_matrices,
    "hard-matrices": recovery.hard_matrices,
    "comparison": comparison.comparison,
    "sparsity-map": comparison.sparsity_map,
    "sampling": comparison.against_sampling,
    "batches": comparison.batches,
    "one-signal": comparison.one_signal,
    "variations": variations.iterations,
    "number-types": variations.number_types,
    "growth": growth,
    "theory": recovery.theory,
    "uncertain-matrix": recovery.uncertain_matrix,
    "design": recovery.design,
    "image": recovery.image,
    "inner-loop": inner_loop,
    "photographs": photographs,
    "inpainting": inpainting,
    "linked": structures.linked,
    "imperfect": structures.imperfect,
    "films": completion.films,
    "completion": completion.noise_free,
    "robust": completion.robust,
    "many-ratings": completion.many_ratings,
    "interfaces": interfaces,
    "gigabyte": gigabyte,
    "two-cores": two_cores,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=list(ALL), default=list(ALL))
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
options = parser.parse_args()
# Idle BLAS threads spin for a while after a call, which would be charged to the next timing.
with threadpool_limits(1):
    results = [ALL[name](options.seeds) for name in options.only]
sys.exit(not all(results))
