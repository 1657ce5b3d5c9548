"""A job: a problem with its inputs, and what tells it from any other."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.engine import runners
from daskamp.engine.reading import Reading
from daskamp.solvers.problem import Problem
from daskamp.storage.folders import Folder
from daskamp.storage.samples import Paired, Samples

_STAMPS = ("size", "mtime", "created", "ETag", "etag", "generation")


@dataclass(frozen=True)
class Job:
    problem: Problem
    method: str
    max_iter: int | None
    inputs: dict[str, Samples]  # "data", and any of "codes", "nominal" and "nominal_var"
    settings: dict[str, Any]  # the estimator's plain ones, which a result store records

    @property
    def samples(self) -> Samples:
        """The data, each row followed by its known codes if any are given."""
        data, codes = self.inputs["data"], self.inputs.get("codes")
        return data if codes is None else Paired(data, codes)

    def identity(self) -> dict[str, Any]:
        """All that the result depends on."""
        return {
            **self.settings,
            **{name: fingerprint(samples) for name, samples in self.inputs.items()},
            "prior": _described(self.problem.prior),
            "channel": _described(self.problem.channel),
            **_described_shaping(self.problem.shaping),
            "daskamp's version": version("daskamp"),
        }


def _digest(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()


def _described(part: Any) -> str:
    values = [np.asarray(getattr(part, name)).tolist() for name in part.parameters]
    return _digest(repr((part, values)).encode())


def _described_shaping(shaping: Any) -> dict[str, str]:
    """A base may be any operator, so it is known by what it does."""
    if shaping is None:
        return {}
    base = shaping.base
    probed = base and base.given @ np.sin(np.arange(1, base.shape[1] + 1))
    return {"atom_prior": _described(shaping.prior), "base": _digest(np.asarray(probed, "c8").data)}


def _block_digest(row: int, column: int, block: Array) -> int:
    return int(_digest(f"{row} {column} {_digest(np.ascontiguousarray(block).data)}".encode()), 16)


def fingerprint_of_files(*folders: Folder) -> str | None:
    """From their sizes and times, which costs no read."""
    files = [
        (name, [found.get(stamp) for stamp in _STAMPS])
        for folder in folders
        for name, found in folder.files().items()
    ]
    return _digest(repr(files).encode()) if files else None


def fingerprint(samples: Samples) -> str:
    """Of the files, or of the values if there are no files or they are in memory."""
    if not (content := samples.chunked and fingerprint_of_files(*samples.files)):
        reading = Reading.in_blocks(
            samples, (max(samples.chunks[0], 1024), max(samples.chunks[1], 1024))
        )
        content = runners.over_blocks(_block_digest, samples, reading, local=not samples.chunked)
    # One file may hold several arrays, and be cut in several ways.
    first = 0 if samples.is_dask else _block_digest(0, 0, samples.read(slice(1), slice(1024)))
    return _digest(repr((samples.shape, samples.stored_dtype, content, first)).encode())
