"""Streamed's phases on the pool: search, refine, and repair while an audit finds flaws."""

from daskamp.solvers.coder import Dictionary
from daskamp.solvers.contract import Schedule
from daskamp.solvers.pool import Pool
from daskamp.solvers.refinement import Draft, Refine, batch_for_rare_atoms
from daskamp.solvers.streamed.audit import audit
from daskamp.solvers.streamed.coder import StreamedCoder
from daskamp.solvers.streamed.search import Search

_REPAIRS = 8
_PATIENCE = 3  # repairs in a row that may fail


def streamed(pool: Pool, start: Dictionary) -> Schedule[Draft]:
    search = Search(pool, start.atoms)
    best, least, failures = None, float("inf"), 0
    for _ in range(1 + _REPAIRS):
        settled = yield search
        size = batch_for_rare_atoms(search.evidence, pool.atoms)
        refine = Refine(StreamedCoder, search.found(start), pool, start.channel.var, size)
        settled &= yield refine
        draft = refine.draft(settled)
        if not settled:
            break
        flawed, cost, mended = audit(search, refine.dictionary, refine.evidence)
        # A repair that raised the noise has failed, however few atoms now seem to be used.
        noise = refine.dictionary.channel.noise_var
        if best and noise > 3 * best.dictionary.channel.noise_var:
            break
        failures = 0 if cost < least - flawed else failures + 1
        if not flawed or cost < least:
            best, least = draft._replace(flawed=flawed > 0), cost
        if not flawed or failures == _PATIENCE:
            break
        search.resume(mended, batch_for_rare_atoms(refine.evidence, pool.atoms))
    return best or draft
