"""Start a cluster on this machine, or join one that is running."""

import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import dask.config
from dask.utils import parse_bytes

from daskamp.engine.tls import client_security
from daskamp.errors import InputError
from daskamp.extras import install_hint, require

_LOOPBACK = "127.0.0.1"
_LEAST_MEMORY = "400MB"  # a worker's libraries take most of this before it holds any data
_SETTINGS = {
    # Otherwise a dead worker stalls a sweep for 30 s.
    "distributed.comm.timeouts.connect": "10s",
    # Nobody sees these measurements, which wake every process a hundred times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
    # Tasks are sized to fit. A worker has nothing to spill, so one that paused would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # Blocks are reused from the heap. Fresh pages for each would slow zarr reads severalfold.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**25,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**23,
    # Each of zarr's threads would otherwise keep a heap of its own.
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
}


@contextmanager
def local_cluster(workers: int, memory: str | None = None) -> Iterator[Any]:
    """A client of single-threaded worker processes that listen on the loopback address only."""
    distributed = require("distributed", "cluster")
    limit = "auto" if memory is None else memory_bytes(memory)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        stack.callback(_restore_environment, dict(os.environ))  # the nanny edits ours too
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=limit,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            silence_logs=logging.CRITICAL,  # a task's error is raised here, which is enough
        )
        yield stack.enter_context(distributed.Client(stack.enter_context(cluster)))


def joined_cluster(address: str, tls: str | None = None) -> Any:
    """A client of a running scheduler.

    `tls` is a folder of certificates. Without it, TLS settings come from dask's own configuration.
    """
    distributed = require("distributed", "cluster")
    security = None
    if tls is not None:
        security = client_security(tls)
        address = address if "://" in address else f"tls://{address}"
    try:
        return distributed.Client(address, timeout="10s", security=security)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = _why_refused(error, address)
        raise InputError(f"No scheduler could be joined at {address}: {cause}") from None


def dashboard(client: Any, local: bool) -> str:
    """Its address; or, for a cluster that daskamp started without one, how to get it."""
    if local and find_spec("bokeh") is None:
        return f"none. {install_hint('dashboard')}"
    return str(client.dashboard_link)


def _why_refused(error: BaseException, address: str) -> str:
    """dask's own messages leave the cause out, or bury it under several others."""
    from distributed.comm import CommClosedError

    chain = [error]
    while cause := getattr(chain[-1], "real_error", None) or chain[-1].__cause__:
        chain.append(cause)
    root, encrypted = chain[-1], address.startswith("tls://")
    if isinstance(error, TypeError) and "ssl_context" in str(error):
        return "it needs a client certificate. Give its folder of certificates with --tls."
    if isinstance(error, RuntimeError) and "encryption required" in str(error):
        return "TLS is required, so the address must start with tls://."
    if isinstance(root, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({root.verify_message}). "
            "Both sides need unexpired certificates of the same authority."
        )
    if isinstance(root, ConnectionRefusedError):
        return "nothing is listening there."
    if isinstance(root, ssl.SSLError) and "ALERT" in str(root):
        return f"it refused this client's certificate ({root.reason})."
    if isinstance(error, CommClosedError) or isinstance(root, ssl.SSLError | ConnectionResetError):
        if encrypted:
            return "it hung up. Either it refused this client's certificate, or it has no TLS."
        return "it hung up. If it requires TLS, give a tls:// address and --tls."
    return str(error)


def memory_bytes(memory: str) -> int:
    try:
        size = parse_bytes(memory)
    except ValueError:
        raise InputError(f"Memory is a size such as 2GB, not {memory!r}.") from None
    if size < parse_bytes(_LEAST_MEMORY):
        raise InputError(f"A worker needs at least {_LEAST_MEMORY} of memory, not {memory}.")
    return int(size)


def _restore_environment(saved: dict[str, str]) -> None:
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update(saved)
