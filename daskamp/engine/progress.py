"""The progress of a job: bars on a terminal or in a notebook, and plain lines in a log."""

import sys
from time import perf_counter
from typing import Any, Self

from dask.utils import format_time
from tqdm import tqdm as text_bar
from tqdm.auto import tqdm

_LOG_INTERVAL = 10  # seconds


class _Lines:
    """What a bar would show, now and then and at the end."""

    def __init__(self, desc: str, total: int | None, unit: str, **_: Any) -> None:
        self._name, self._total, self._unit, self._done = desc, total, unit, 0
        self._started = self._logged = perf_counter()

    def update(self, count: int) -> None:
        self._done += count
        if (now := perf_counter()) - self._logged >= _LOG_INTERVAL:
            self._logged, left = now, ""
            if self._total and self._done:
                seconds = (now - self._started) * max(self._total / self._done - 1, 0)
                left = f" of {self._total:,}, {format_time(seconds)} left"
            self._log(left)

    def close(self) -> None:
        self._log(f" in {format_time(perf_counter() - self._started)}")

    def _log(self, more: str) -> None:
        print(f"{self._name}: {self._done:,}{self._unit}{more}", file=sys.stderr, flush=True)


class Progress:
    """Each stage gets a line: samples with the time left, or sweeps where no end is known."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        bar, self._bar = self._bar, None
        if bar is not None:
            bar.close()

    def stage(self, name: str, total: int | None = None, unit: str = "samples") -> None:
        self.__exit__()
        if self._shown:
            kind = tqdm if sys.stderr.isatty() or "ipykernel" in sys.modules else _Lines
            self._bar = kind(desc=name, total=total, unit=f" {unit}", unit_scale=bool(total))

    def note(self, text: str) -> None:
        if self._shown:
            text_bar.write(text, sys.stderr)

    def advance(self, count: int) -> None:
        if self._bar is not None:
            self._bar.update(count)
