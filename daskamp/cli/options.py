"""The options that commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import click

from daskamp.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

_COUNT = click.IntRange(min=1)
_SHARED = [
    click.option("--workers", type=_COUNT, help="Start this many workers on this machine."),
    click.option("--memory", metavar="SIZE", help="Memory for each of those workers, such as 2GB."),
    click.option("--scheduler", metavar="ADDRESS", help="Join a running dask cluster instead."),
    click.option("--tls", metavar="FOLDER", help="That cluster's certificates, for mutual TLS."),
    click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed; 0 by default."),
    click.option("--overwrite", is_flag=True, help="Replace an earlier result at the output path."),
    click.option("--quiet", "-q", is_flag=True, help="Show no progress."),
]


def job_options(command: F) -> F:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def cluster(
    workers: int | None, memory: str | None, scheduler: str | None, tls: str | None
) -> AbstractContextManager[Any]:
    """Where the job runs: on threads unless an option says otherwise."""
    from daskamp.engine.cluster import joined_cluster, local_cluster

    if scheduler and (workers or memory):
        raise InputError(
            "--scheduler joins a running cluster, so it takes no --workers or --memory."
        )
    if memory and not workers:
        raise InputError("--memory is for each worker, so it needs --workers.")
    if tls is not None and not scheduler:
        raise InputError("--tls is for joining a running cluster, so it needs --scheduler.")
    if scheduler:
        return joined_cluster(scheduler, tls)
    return local_cluster(workers, memory) if workers else nullcontext()
