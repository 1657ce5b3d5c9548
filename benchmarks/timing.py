"""CPU seconds on one thread, and rows of results."""

import time

import dask
import numpy as np


def timed(function, *arguments):
    with dask.config.set(scheduler="synchronous"):
        start = time.process_time()
        result = function(*arguments)
        return result, time.process_time() - start


def fastest(functions, turns):
    """The least time of each. They take turns, so that a slow spell hits them all."""
    return np.min([[timed(function)[1] for function in functions] for _ in range(turns)], 0)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def verdict(claim, holds):
    print(f"{'met' if holds else 'MISSED'}: {claim}", flush=True)
    return bool(holds)
