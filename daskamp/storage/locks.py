"""One run at a time on an output. Each run leaves an empty file that names its process."""

import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote, unquote

import psutil

from daskamp.errors import InputError
from daskamp.storage.folders import Folder

# A process on another machine cannot be looked up, so it shows that it lives by touching its file.
HEARTBEAT, LEASE = 3.0, 30.0  # seconds


def _machine() -> str:
    """Containers may share a host name, but then not the start of their first process."""
    return f"{quote(socket.gethostname(), safe='')}@{_age(min(psutil.pids()))}"


def _age(pid: int) -> int:
    """When a process began, in ticks since boot, which tells it from a later one with its id."""
    return round(100 * (psutil.Process(pid).create_time() - psutil.boot_time()))


def _alive(theirs: Folder, ours: Folder) -> bool:
    machine, pid, age, _ = theirs.location.rpartition("/")[2].split(",")
    try:
        if machine == _machine():
            running = psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
            return running and abs(_age(int(pid)) - int(age)) <= 100
        seen = theirs.modified()
        while theirs.modified() == seen:
            ours.touch()  # which reads the same clock as theirs
            if ours.modified() - seen > LEASE:
                return False
            time.sleep(HEARTBEAT / 3)
    except (psutil.NoSuchProcess, FileNotFoundError):
        return False
    return True


def _holder(folder: Folder, ours: Folder) -> str | None:
    """A run that is alive, if there is one. The files of dead ones are removed."""
    for name in sorted(folder.names()):
        if folder / name == ours or name.count(",") != 3:
            continue
        if _alive(folder / name, ours):
            machine, pid, *_ = name.split(",")
            return f"process {pid} on {unquote(machine.partition('@')[0])}"
        (folder / name).remove()
    return None


@contextmanager
def locked(folder: Folder, output: Folder) -> Iterator[Callable[[], None]]:
    """Yields a check, which raises if another run has since taken this one for dead."""
    pid = psutil.Process().pid
    ours = folder / f"{_machine()},{pid},{_age(pid)},{uuid.uuid4().hex[:8]}"
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT):
            with suppress(OSError):
                if ours.exists():
                    ours.touch()

    def check() -> None:
        if not ours.exists():
            raise InputError(f"Another run has taken over {output}, so this one stops.")

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        for _ in range(3):  # two runs that start together both see the other, and step back
            ours.touch()
            if not (holder := _holder(folder, ours)):
                break
            ours.remove()
            time.sleep(0.2 * random.SystemRandom().random())
        else:
            raise InputError(f"{output} is being written by another run ({holder}).")
        yield check
    finally:
        done.set()
        heart.join()
        ours.remove()
