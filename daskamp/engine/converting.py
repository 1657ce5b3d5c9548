"""Samples from any source, into a store whose chunks suit every job."""

from typing import Any

from daskamp.engine import runners
from daskamp.engine.folding import Watch
from daskamp.engine.progress import Progress
from daskamp.engine.reading import Reading
from daskamp.solvers.contract import Layout
from daskamp.storage.blocks import Blocks
from daskamp.storage.journal import Journal
from daskamp.storage.labels import write_axes
from daskamp.storage.outputs import Output
from daskamp.storage.samples import Samples

_CHUNK_BYTES = 2**22


def convert(samples: Samples, output: Output, progress: Progress) -> None:
    rows = max(_CHUNK_BYTES // (samples.shape[1] * samples.dtype.itemsize), 1)
    layout = Layout(samples.shape, (min(rows, samples.shape[0]), samples.shape[1]), samples.dtype)
    reading = Reading.in_blocks(samples, layout.block)

    def write(_: Journal) -> dict[str, Any]:
        target = Blocks(output.members / "data", layout, ("sample", "feature"))
        progress.stage("convert", samples.shape[0])
        watch = Watch(runners.rows_ticker(reading, progress.advance))
        runners.copy(samples, reading, target, watch)
        write_axes(output.members, samples.axes)
        return {"estimator": "Samples"}

    output.produce(None, write)
