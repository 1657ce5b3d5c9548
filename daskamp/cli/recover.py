"""`daskamp recover`."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

import click

from daskamp.cli.beliefs import BELIEFS, beliefs
from daskamp.cli.options import (
    OUTPUT,
    Where,
    cutting_options,
    job_options,
    kept_on_failure,
    with_options,
)
from daskamp.cli.outcomes import Summary, shows_progress, wrote


@click.command()
@click.argument("data")
@click.option(
    "--phi",
    metavar="PATH",
    required=True,
    help="Φ, (features, atoms): a dense or sparse matrix, or a calibration's store.",
)
@click.option("--phi-var", metavar="NUMBER|PATH", default="0", help="The variance of its error.")
@OUTPUT
@click.option(
    "--method", default="auto", help="auto (the default), gamp, unitary, vamp, effects, bp or ep."
)
@with_options(BELIEFS)
@job_options
@cutting_options
def recover(
    data: str, phi: str, phi_var: Any, output: str, method: str, cutting: Any, where: Where,
    seed: int, overwrite: bool, **named: Any,
) -> Summary:  # fmt: skip
    """Recover the sparse signal behind each sample in DATA. Run it again to resume.

    \b
    daskamp recover data.zarr --phi phi.npy -o signals.zarr --workers 2
    daskamp recover problem.mat/y --phi problem.mat/A -o x.zarr
    """
    import numpy as np

    from daskamp.engine.job import fingerprint, fingerprint_of_files
    from daskamp.engine.progress import Progress
    from daskamp.engine.recovering import recover_to_store
    from daskamp.estimators.recovery import failures
    from daskamp.estimators.recovery_job import RecoveryJob
    from daskamp.storage.files import located
    from daskamp.storage.outputs import Output
    from daskamp.storage.results import Result

    with suppress(ValueError):
        phi_var = float(phi_var)
    job = RecoveryJob(data, phi, phi_var, *beliefs(**named), method, cutting)
    paths = {"phi": phi, "phi_var": phi_var}
    found = {name: located(path) for name, path in paths.items() if isinstance(path, str)}
    inputs = [*job.samples.files, *(file for files, _ in found.values() for file in files)]
    target = Output(output, overwrite, inputs)
    with kept_on_failure(target), where.cluster(), Progress(shows_progress()) as progress:
        identity = {"phi_var": phi_var, "method": method, **named, "data": fingerprint(job.samples)}
        identity |= {
            key: f"{name} {fingerprint_of_files(*files)}" for key, (files, name) in found.items()
        }
        identity |= {key: str(value) for key, value in asdict(cutting).items()}
        recover_to_store(job.prepared, job.samples, target, identity, progress)
    result, length = Result(output), job.samples.shape[0]
    facts = {name: result.attrs[name] for name in ("method", "noise_var", "n_failed")}
    text = f"{length:,} signals: method {facts['method']}, noise variance {facts['noise_var']:.3g}"
    warning = facts["n_failed"] and failures(np.flatnonzero(result.read("failed")), length)
    return wrote({"text": text, "n_samples": length, **facts, "warning": warning or None}, output)
