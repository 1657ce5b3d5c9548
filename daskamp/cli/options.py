"""The options that commands share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from daskamp.cli.outcomes import shows_progress, summarised
from daskamp.errors import InputError

Command = Callable[..., Any]

COUNT, POSITIVE = click.IntRange(min=1), click.FloatRange(min=0, min_open=True)
OUTPUT = click.option(
    "-o", "--output", metavar="PATH", required=True, help="The zarr store to write, or its URL."
)
OVERWRITE = click.option("--overwrite", is_flag=True, help="Replace an earlier result.")
DECIMAL = click.option(
    "--decimal", type=click.Choice([".", ","]), help="A CSV file's decimal mark."
)
_SHARED = [
    click.option("--workers", type=COUNT, help="Start this many workers on this machine."),
    click.option("--memory", metavar="SIZE", help="Memory for each of those workers, such as 2GB."),
    click.option("--scheduler", metavar="ADDRESS", help="Join a running dask cluster instead."),
    click.option("--tls", metavar="FOLDER", help="That cluster's certificates, for mutual TLS."),
    click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed; 0 by default."),
    OVERWRITE,
]
_CUTTING = [
    click.option("--sample-axis", type=int, default=0, help="1 if samples are columns, not rows."),
    click.option(
        "--feature-axis",
        metavar="AXIS[,AXIS]",
        help="Of a cube, the axes that make a sample: by name, or by number from 0.",
    ),
    click.option("--patches", type=int, metavar="SIDE", help="Cut images into square patches."),
    click.option("--window", type=int, metavar="LENGTH", help="Cut recordings into windows."),
    click.option("--stride", type=int, help="The step between patches or windows; 1 by default."),
    DECIMAL,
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

    @contextmanager
    def cluster(self) -> Iterator[None]:
        from daskamp.engine.cluster import dashboard, joined_cluster, local_cluster

        chosen: AbstractContextManager[Any] = nullcontext()
        if self.scheduler:
            chosen = joined_cluster(self.scheduler, self.tls)
        elif self.workers:
            chosen = local_cluster(self.workers, self.memory)
        with chosen as client:
            if client and shows_progress():
                click.echo(f"Dashboard: {dashboard(client, local=not self.scheduler)}", err=True)
            yield

    def resources(self) -> Any:
        """None for a running cluster, which has to be asked."""
        from daskamp.engine.cluster import memory_bytes
        from daskamp.engine.resources import Resources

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
    """The command gets `where`, `seed` and `overwrite`, and returns its summary."""

    @wraps(command)
    def located(workers: Any, memory: Any, scheduler: Any, tls: Any, **options: Any) -> Any:
        return command(where=Where(workers, memory, scheduler, tls), **options)

    return with_options(_SHARED)(summarised(located))


def cutting_options(command: Command) -> Command:
    """The command gets `cutting`."""

    @wraps(command)
    def cut(feature_axis: str | None, **options: Any) -> Any:
        from daskamp.storage.sources import Cutting

        names = "sample_axis", "patches", "window", "stride", "decimal"
        given = {name: options.pop(name) for name in names}
        axes = feature_axis and names_or_numbers(feature_axis)
        return command(cutting=Cutting(feature_axis=axes, **given), **options)

    return with_options(_CUTTING)(cut)


def names_or_numbers(text: str) -> list[int | str]:
    parts = map(str.strip, text.split(","))
    return [int(part) if part.removeprefix("-").isdecimal() else part for part in parts]
