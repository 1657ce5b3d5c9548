"""A job: a problem with its inputs, and what tells it from any other."""

import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.engine import runners
from daskamp.engine.reading import Reading
from daskamp.solvers.problem import Problem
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
        """All that the result depends on, as JSON would return it."""
        prior, problem = self.problem.prior, self.problem
        parameters = [np.asarray(getattr(prior, name)).tolist() for name in prior.parameters]
        found = {
            **self.settings,
            **{name: _fingerprint(samples) for name, samples in self.inputs.items()},
            "prior": _digest(repr((prior, parameters)).encode()),
            "channel": repr(problem.channel.var),
            "daskamp's version": version("daskamp"),
        }
        return dict(json.loads(json.dumps(found)))


def _digest(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()


def _block_digest(row: int, column: int, block: Array) -> int:
    return int(_digest(f"{row} {column} {_digest(np.ascontiguousarray(block).data)}".encode()), 16)


def _fingerprint(samples: Samples) -> str:
    """Of the files' sizes and times, which costs no read; of the values if there are no files."""
    content: Any
    if samples.location and (files := samples.location.files()):
        content = [(name, [found.get(stamp) for stamp in _STAMPS]) for name, found in files.items()]
    else:
        reading = Reading.in_blocks(samples, tuple(map(max, samples.chunks, (1024, 1024))))  # type: ignore[arg-type]
        content = runners.over_blocks(_block_digest, samples, reading, local=not samples.chunked)
    return _digest(repr((samples.shape, samples.stored_dtype, content)).encode())
