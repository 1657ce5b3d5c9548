"""Run a daskamp command on workers that SLURM starts. See docs/deploy.md.

    python deploy/slurm.py --tls tls --jobs 4 -- learn data.zarr -n 128 -o model.zarr

The scheduler and the command run where this script does. Every node must see this folder, this
Python environment, the certificates, the data and the output at the same paths.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_bytes
from dask_jobqueue.slurm import SLURMCluster, SLURMJob  # type: ignore[import-untyped]
from distributed import Security, Status

SETTINGS = Path(__file__).resolve().with_name("dask.yaml")
# dask always serves HTTP, and asks for no certificate there.
HTTP_ADDRESS = "127.0.0.1:0"


class Job(SLURMJob):
    """Keeps sbatch's refusal. dask would only log it, and the command would wait for ever."""

    refusal: str | None = None

    async def start(self) -> None:
        try:
            await super().start()
        except (RuntimeError, OSError, ValueError) as error:
            self.refusal = str(error).strip()
            self.status = Status.running  # with any other, dask raises or submits it again

    async def close(self) -> None:
        await super().close()
        self.status = Status.closed  # a closing cluster asserts this, and dask-jobqueue omits it


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--tls", type=Path, required=True, help="the folder that `daskamp certificates` wrote")
    add("--jobs", type=int, default=2, help="SLURM jobs to submit (%(default)s)")
    add("--cores", type=int, default=8, help="single-threaded workers in each job (%(default)s)")
    add("--memory", type=parse_bytes, default="4GiB", help="for each worker (%(default)s)")
    add("--walltime", default="04:00:00", help="of each job (%(default)s)")
    add("--partition")
    add("--account")
    add("--interface", help="the network that the nodes share, such as ib0")
    add("command", nargs="+", help="after --, the arguments of daskamp")
    options = parser.parse_args()
    if min(options.jobs, options.cores) < 1:
        parser.error("--jobs and --cores are at least 1")
    options.tls = options.tls.resolve()
    if shlex.quote(str(options.tls)) != str(options.tls):  # dask-jobqueue does not quote it
        parser.error(f"the path of --tls can hold no spaces or shell characters: {options.tls}")
    return options


def security(folder: Path) -> Security:
    files = {"tls_ca_file": folder / "ca.pem"}
    for role in "scheduler", "worker", "client":
        files[f"tls_{role}_cert"] = folder / f"{role}.pem"
        files[f"tls_{role}_key"] = folder / f"{role}.key"
    for path in files.values():
        if not os.access(path, os.R_OK):
            sys.exit(f"{path} cannot be read. `daskamp certificates FOLDER` writes these files.")
    return Security(require_encryption=True, **{name: str(path) for name, path in files.items()})


def cluster(options: argparse.Namespace) -> Any:
    dask.config.update(dask.config.config, dask.config.collect([str(SETTINGS)], env={}))
    return SLURMCluster(
        job_cls=Job,
        job_name="daskamp-worker",
        queue=options.partition,
        account=options.account,
        walltime=options.walltime,
        cores=options.cores,
        processes=options.cores,
        memory=f"{options.memory * options.cores}B",
        interface=options.interface,
        security=security(options.tls),
        python=shlex.quote(sys.executable),
        scheduler_options={"dashboard": False, "dashboard_address": HTTP_ADDRESS},
        worker_extra_args=["--no-dashboard", "--dashboard-address", HTTP_ADDRESS],
        job_script_prologue=[f"export DASK_CONFIG={shlex.quote(str(SETTINGS))}"],
    )


def main() -> int:
    options = parse()
    # SLURM ends a job with SIGTERM. Unwinding cancels the workers' jobs too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with cluster(options) as workers:
        workers.scale(jobs=options.jobs)
        workers.sync(lambda: workers)  # until sbatch has answered for every job
        for job in workers.workers.values():
            if job.refusal:
                sys.exit(f"The workers could not be submitted: {job.refusal}")
        joining = ["--scheduler", workers.scheduler_address, "--tls", str(options.tls)]
        return subprocess.call([sys.executable, "-m", "daskamp", *options.command, *joining])


if __name__ == "__main__":
    sys.exit(main())
