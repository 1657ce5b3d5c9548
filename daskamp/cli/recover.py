"""`daskamp recover`."""

from contextlib import suppress
from typing import Any

import click

from daskamp.cli.beliefs import BELIEFS, beliefs
from daskamp.cli.options import Where, job_options, kept_on_failure, with_options


@click.command()
@click.argument("data")
@click.option(
    "--phi",
    metavar="PATH",
    required=True,
    help="Φ, (features, atoms): .npy, zarr, a sparse .npz or .mtx, or a calibration's store.",
)
@click.option("--phi-var", metavar="NUMBER|PATH", default="0", help="The variance of its error.")
@click.option(
    "-o", "--output", metavar="PATH", required=True, help="The zarr store to write, or its URL."
)
@click.option(
    "--method", default="auto", help="auto (the default), gamp, unitary, vamp, effects, bp or ep."
)
@click.option("--sample-axis", type=int, default=0, help="1 if samples are columns, not rows.")
@with_options(BELIEFS)
@job_options
def recover(
    data: str, phi: str, phi_var: Any, output: str, method: str, sample_axis: int, where: Where,
    seed: int, overwrite: bool, quiet: bool, **named: Any,
) -> None:  # fmt: skip
    """Recover the sparse signal behind each sample in DATA. Run it again to resume.

    \b
    daskamp recover data.zarr --phi phi.npy -o signals.zarr --workers 2
    """
    import numpy as np

    from daskamp.engine.fitting import recover_to_store
    from daskamp.engine.job import fingerprint, fingerprint_of_files
    from daskamp.engine.progress import Progress
    from daskamp.estimators.recovery import RecoveryJob, failures
    from daskamp.storage.folders import Folder
    from daskamp.storage.outputs import Output
    from daskamp.storage.readers import as_matrix
    from daskamp.storage.results import Result

    with suppress(ValueError):
        phi_var = float(phi_var)
    job = RecoveryJob(
        as_matrix(data, sample_axis), phi, phi_var, *beliefs(**named), method, sample_axis
    )
    files = {
        name: Folder.at(path)
        for name, path in (("data", data), ("phi", phi), ("phi_var", phi_var))
        if isinstance(path, str)
    }
    target = Output(output, overwrite, files.values())
    with kept_on_failure(target), where.cluster(), Progress(not quiet) as progress:
        identity = {"phi_var": phi_var, "method": method, "sample_axis": sample_axis, **named}
        identity |= {name: fingerprint_of_files(folder) for name, folder in files.items()}
        recover_to_store(
            job.prepared,
            job.samples,
            target,
            identity | {"data": fingerprint(job.samples)},
            progress,
        )
    result, length = Result(output), job.samples.shape[0]
    click.echo(
        f"{length:,} signals: method {result.attrs['method']}, "
        f"noise variance {result.attrs['noise_var']:.3g}"
    )
    if result.attrs["n_failed"]:
        click.echo(f"Warning: {failures(np.flatnonzero(result.read('failed')), length)}", err=True)
    click.echo(f"Wrote {output}")
