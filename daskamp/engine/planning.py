"""Choose how a job runs within its memory, or refuse it."""

from daskamp.engine import costs
from daskamp.engine.job import Job
from daskamp.engine.plan import Choice, Plan, predicted, reading_bytes
from daskamp.engine.resources import Resources, size
from daskamp.errors import InputError
from daskamp.solvers.stateful.grid import SIDE
from daskamp.solvers.stateful.starts import MOST_SKETCHED

# Streamed and Effects hold Φ in each task, and matrices of atoms by atoms.
MOST_ATOMS, MOST_ENTRIES = 2**14, 2**26
_SMALL_STATE = 2**27  # bytes
_USABLE = 0.95  # of its limit, at which dask ends a worker


def _choices(job: Job, resources: Resources, to_store: bool) -> list[Choice]:
    """In order of preference."""
    problem, method = job.problem, job.method if job.problem.white else "stateful"
    entries, state = problem.atoms * problem.shape[1], costs.state_bytes(problem)
    whole = problem.atoms <= MOST_ATOMS and entries <= MOST_ENTRIES
    if method == "stateful":  # set by the shapes, so that more memory gives the same start
        whole = entries <= (2**21 if problem.atoms <= MOST_SKETCHED else 2**23) and whole
    elif method != "auto" and not whole:
        raise InputError(
            f"{problem.atoms} atoms of {problem.shape[1]} features are past the limit of method "
            f"{method!r}: {MOST_ATOMS} atoms and {MOST_ENTRIES} entries. Use method 'stateful'."
        )
    if method == "stateful" and not problem.cuttable:
        raise InputError(
            f"The stateful method takes {type(problem.prior).__name__} for at most {SIDE} atoms. "
            "Use method 'streamed' and the channel GaussianNoise."
        )
    # Only a Φ that is held whole can be arranged in a structure, or given a prior or a start.
    plain = not (problem.shaping or "dict_init" in job.inputs) and (
        problem.prior.separable or (problem.structure is not None and problem.cuttable)
    )
    ways = [(method, True)] * whole + [("stateful", False)] * (
        method in ("auto", "stateful") and plain
    )
    if not ways:
        raise InputError(
            f"{problem.atoms} atoms of {problem.shape[1]} features are too many for a structured "
            "prior, atom_prior, base or dict_init, which need the dictionary to fit in a worker."
        )
    found = []
    for name, held in ways:
        # Without a store, the workers may have no disk in common.
        optional = not to_store and (not resources.workers or name == "auto")
        stored = state > (Resources.here().memory / 3 if optional else _SMALL_STATE)
        direct = Choice(name, held, stored, ())
        names = [name for name, samples in job.inputs.items() if samples.chunked]
        names.sort(key=lambda name: -reading_bytes(job, direct, name))
        found += [direct._replace(restaged=tuple(names[:count])) for count in range(len(names) + 1)]
    return found


def make_plan(
    job: Job,
    resources: Resources,
    codes: bool = False,
    to_store: bool = True,
    choice: Choice | None = None,
) -> Plan:
    """`codes` says whether they are stored. A `choice` is that of the run that is being resumed."""
    choices = [choice] if choice else _choices(job, resources, to_store)
    plans = [predicted(job, way, resources, codes) for way in choices]
    here = Resources.here().memory
    for plan in plans:
        if plan.worker_memory <= _USABLE * resources.memory and plan.client_memory <= here:
            return plan
    least = min(plans, key=lambda plan: (plan.client_memory > here, plan.worker_memory))
    if least.client_memory > here:
        cause = f"{size(least.client_memory)} on this machine, which has {size(here)} free"
        remedies = ["Free some memory"]
    else:
        needed = size(least.worker_memory / _USABLE)
        cause = f"{needed} for each worker, and they have {size(resources.memory)}"
        remedies = [
            f"Give each more (--memory {needed})" + " or fewer threads" * (resources.threads > 1)
        ]
    for name, samples in job.inputs.items():
        chunk = samples.chunks[0] * samples.chunks[1] * samples.stored_dtype.itemsize
        if chunk > 2**24:
            remedies.append(f"store the {name} in smaller chunks than its {size(chunk)}")
    if least.choice.whole and costs.drafting(job.problem).task > 2**27:
        remedies.append("use method 'stateful'")
    raise InputError(f"This job cannot fit: it needs {cause}. {', or '.join(remedies)}.")
