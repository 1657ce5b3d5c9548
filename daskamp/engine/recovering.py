"""A whole recovery, resumably into a result store."""

from collections.abc import Callable
from typing import Any

from daskamp.engine import exports
from daskamp.engine.progress import Progress
from daskamp.solvers.recovery.recoverer import Recoverer
from daskamp.storage import beliefs
from daskamp.storage.blocks import Flags
from daskamp.storage.fits import CODE_AXES
from daskamp.storage.journal import Journal
from daskamp.storage.labels import NAMELESS, write_axes
from daskamp.storage.outputs import Output
from daskamp.storage.samples import Samples


def recover_to_store(
    prepared: Callable[[], Recoverer], samples: Samples, output: Output,
    identity: dict[str, Any] | None, progress: Progress,
) -> None:  # fmt: skip
    """With an `identity`, the job can be resumed."""

    def write(journal: Journal) -> dict[str, Any]:
        recoverer, folder = prepared(), output.members
        (prior, channel), method = recoverer.beliefs, recoverer.method
        beliefs.require_storable(prior, channel)
        if identity:
            journal.save("begun", True)
        codes = exports.CodeStream(folder, samples, method.flops, method.phi.shape[1], method.name)
        failed = Flags(folder / "failed", samples.shape[0], codes.reading.block[0], CODE_AXES[0])
        codes.write(recoverer, journal.resumed, progress, failed)
        write_axes(folder, (samples.axes[0], NAMELESS))
        beliefs.write_prior(folder, prior)
        return {
            "estimator": "Recovery",
            "method": method.name,
            "n_failed": failed.count(),
            "dead_features": recoverer.dead_features.tolist(),
            **beliefs.describe(prior, channel),
        }

    output.produce(identity, write, progress.note)
