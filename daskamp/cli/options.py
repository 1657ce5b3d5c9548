"""The options that commands share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from daskamp.errors import InputError

Command = Callable[..., Any]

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


@dataclass(frozen=True)
class Where:
    """Where a job runs: on threads unless an option says otherwise."""

    workers: int | None
    memory: str | None
    scheduler: str | None
    tls: str | None

    def __post_init__(self) -> None:
        if self.scheduler and (self.workers or self.memory):
            raise InputError(
                "--scheduler joins a running cluster, so it takes no --workers or --memory."
            )
        if self.memory and not self.workers:
            raise InputError("--memory is for each worker, so it needs --workers.")
        if self.tls is not None and not self.scheduler:
            raise InputError("--tls is for joining a running cluster, so it needs --scheduler.")

    def cluster(self) -> AbstractContextManager[Any]:
        from daskamp.engine.cluster import joined_cluster, local_cluster

        if self.scheduler:
            return joined_cluster(self.scheduler, self.tls)
        return local_cluster(self.workers, self.memory) if self.workers else nullcontext()

    def resources(self) -> Any:
        """None for a running cluster, which has to be asked."""
        from daskamp.engine.cluster import memory_bytes
        from daskamp.engine.plan import Resources

        memory = memory_bytes(self.memory) if self.memory else None
        return None if self.scheduler else Resources.here(self.workers, memory)


@contextmanager
def kept_on_failure(output: Any) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyboardInterrupt):
        if (output.work / "job").exists():
            note = f"The work so far is kept in {output.folder}. The same command resumes it."
            click.echo(f"\n{note}", err=True)
        raise


def with_options(options: Sequence[Callable[[Command], Command]]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def job_options(command: Command) -> Command:
    """The command gets `where`, `seed`, `overwrite` and `quiet`."""

    @wraps(command)
    def located(workers: Any, memory: Any, scheduler: Any, tls: Any, **options: Any) -> Any:
        return command(where=Where(workers, memory, scheduler, tls), **options)

    return with_options(_SHARED)(located)
