"""Run a command as users do, and measure its processes. It reads /proc, so it needs Linux."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    client: int  # peak resident bytes
    worker: int  # of the largest worker
    read: int  # bytes, from files
    output: str


def _peak(process):
    return 1024 * int(
        re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    )


def run(arguments, folder, kill_after=None):
    """Run Python with these arguments, and perhaps kill it outright after some seconds."""
    start, peaks, read = time.perf_counter(), {}, {}
    client = psutil.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True
    )
    family, seen = [client], 0
    while client.poll() is None:
        with suppress(psutil.NoSuchProcess, OSError, TypeError):
            if (seen := seen + 1) % 10 == 0:
                family = [client, *client.children()]
            for member in family:
                peaks[member.pid] = _peak(member)
            # A process takes over its children's counts when they end.
            if len(family) >= len(read):
                read = {member.pid: member.io_counters().read_chars for member in family}
        if kill_after and time.perf_counter() - start > kill_after:
            client.kill()
        time.sleep(0.1)
    seconds, output = time.perf_counter() - start, client.communicate()[0]
    assert client.returncode == 0 or kill_after
    own = peaks.pop(client.pid)
    return Usage(seconds, own, max(peaks.values(), default=0), sum(read.values()), output)


def daskamp(command, folder, kill_after=None):
    return run(["-m", "daskamp", *command.split()], folder, kill_after)
