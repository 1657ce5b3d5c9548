"""CPU seconds on one thread, and rows of results."""

import time

import dask


def timed(function, *arguments):
    with dask.config.set(scheduler="synchronous"):
        start = time.process_time()
        result = function(*arguments)
        return result, time.process_time() - start


def fastest(function, turns):
    """The least time of some turns, the first of which may compile."""
    return min(timed(function)[1] for _ in range(turns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def verdict(claim, holds):
    print(f"{'met' if holds else 'MISSED'}: {claim}", flush=True)
    return bool(holds)
