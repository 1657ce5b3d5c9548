"""A progress bar for the phases of a job."""

import sys
from typing import Self

from tqdm.auto import tqdm


class Progress:
    """Each stage gets a line: a bar over samples, or a count of sweeps where no end is known."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar: tqdm | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def stage(self, name: str, total: int | None = None, unit: str = "samples") -> None:
        self.__exit__()
        if self._shown:
            self._bar = tqdm(desc=name, total=total, unit=f" {unit}", unit_scale=bool(total))

    def note(self, text: str) -> None:
        if self._shown:
            tqdm.write(text, sys.stderr)

    def advance(self, count: int) -> None:
        if self._bar is not None:
            self._bar.update(count)
