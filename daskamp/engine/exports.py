"""Write a fit's members to a result store, or bring a posterior out of the state."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from daskamp.arrays import Posterior, real_dtype
from daskamp.engine import runners
from daskamp.engine.folding import Watch
from daskamp.engine.progress import Progress
from daskamp.engine.reading import Reading
from daskamp.solvers.contract import BlockSweep, Layout, State
from daskamp.solvers.fitted import coder_of
from daskamp.solvers.problem import Fit
from daskamp.solvers.stateful.grid import Grid
from daskamp.storage.blocks import Blocks
from daskamp.storage.fits import ATOM_AXES, CODE_AXES
from daskamp.storage.folders import Folder
from daskamp.storage.samples import Samples

Reader = Callable[[State, int, int], Posterior]


def _pair(
    folder: Folder, name: str, layout: Layout, axes: tuple[str, str], compressed: bool = False
) -> list[Blocks]:
    """The arrays for a mean and its variance."""
    real = layout._replace(dtype=real_dtype(layout.dtype))
    return [
        Blocks(folder / name, layout, axes, compressed),
        Blocks(folder / f"{name}_var", real, axes, compressed),
    ]


def _export(
    read: Reader, targets: list[Blocks], resumed: bool, state: State, row: int, column: int
) -> int:
    if resumed and runners.written(targets, row, column):
        return 0
    return runners.write(targets, tuple, row, column, read(state, row, column))


def _from_state(
    read: Reader, targets: list[Blocks], state: Any, resumed: bool, progress: Progress
) -> None:
    grid = targets[0].layout.grid
    progress.stage(str(targets[0].folder).rpartition("/")[2], grid[0] * grid[1], "blocks")
    state.prepare({})
    sweep = BlockSweep(partial(_export, read, targets, resumed), grid, 0, {})
    runners.over_state(sweep, state, Watch(lambda cells: progress.advance(len(cells))))


def write_matrices(folder: Folder, matrices: Mapping[str, Samples]) -> None:
    """Matrices of atoms, in the blocks that Stateful would cut them into."""
    for name, samples in matrices.items():
        grid = Grid.of((1, samples.shape[1]), samples.shape[0], samples.dtype)
        layout = grid.layout(grid.atoms, grid.features)
        runners.copy(
            samples,
            Reading.in_blocks(samples, layout.block),
            Blocks(folder / name, layout, ATOM_AXES),
        )


def write_atoms(folder: Folder, fit: Fit, state: Any, resumed: bool, progress: Progress) -> None:
    if fit.blocks is None:
        write_matrices(
            folder, {"components": Samples(fit.atoms), "components_var": Samples(fit.atoms_var)}
        )
        return
    grid = fit.blocks.grid
    targets = _pair(folder, "components", grid.layout(grid.atoms, grid.features), ATOM_AXES)
    _from_state(fit.blocks.components, targets, state, resumed, progress)


def write_codes(
    folder: Folder, fit: Fit, samples: Samples, state: Any, resumed: bool, progress: Progress
) -> None:
    """After a resume, the chunks that are whole are kept."""
    if fit.blocks is not None:
        grid = fit.blocks.grid
        targets = _pair(folder, "codes", grid.layout(grid.samples, grid.atoms), CODE_AXES)
        _from_state(fit.blocks.codes, targets, state, resumed, progress)
        return
    coder = coder_of(fit)
    codes = CodeStream(folder, samples, coder.flops, len(fit.atoms), fit.method)
    codes.write(coder.posterior, resumed, progress)


class CodeStream:
    """The arrays for the codes of some samples, which are inferred and written block by block."""

    def __init__(
        self, folder: Folder, samples: Samples, flops: float, atoms: int, method: str
    ) -> None:
        self.samples, self.flops = samples, flops
        self.reading = Reading.in_rows(samples, flops, atoms, regular=True)
        layout = Layout((samples.shape[0], atoms), (self.reading.block[0], atoms), samples.dtype)
        # Only Effects gives exact zeros. Compressing other codes costs much and gains little.
        self.targets = _pair(folder, "codes", layout, CODE_AXES, compressed=method == "effects")

    def write(self, infer: Any, resumed: bool, progress: Progress, *more: Blocks) -> None:
        """`infer` gives the mean, the variance, and a block for each of `more`."""
        progress.stage("codes", self.samples.shape[0])
        targets = [*self.targets, *more]
        step = partial(runners.write, targets, infer)
        watch = Watch(runners.rows_ticker(self.reading, progress.advance))
        done = partial(runners.written, targets) if resumed else None
        runners.over_blocks(step, self.samples, self.reading, self.flops, watch, done=done)
