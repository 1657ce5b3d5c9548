"""A fit that is in memory: making one from a last phase, coding with it, and adding to it."""

from dataclasses import replace

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import GaussianNoise
from daskamp.priors.linked import Linked
from daskamp.solvers.calibration.coder import ScaledCoder
from daskamp.solvers.coder import Coder, Dictionary, Evidence, Reader
from daskamp.solvers.effects import EffectsCoder
from daskamp.solvers.problem import Fit, Problem, stop_reason
from daskamp.solvers.recovery.coder import ChannelCoder
from daskamp.solvers.refinement import Finish
from daskamp.solvers.streamed import StreamedCoder
from daskamp.solvers.structured.coder import LinkedCoder
from daskamp.solvers.structured.shaping import Shaping


def finished(problem: Problem, finish: Finish, var: Array, settled: bool) -> Fit:
    """`var` is that of the atoms, with the offset's as a last row."""
    model, evidence = finish.dictionary, finish.evidence
    return Fit(
        method=finish.method.name,
        stop_reason=stop_reason(True, settled),
        samples=evidence.samples,
        atoms=finish.unshaped if problem.shaping else model.atoms,
        atoms_var=var[:-1],
        offset=model.offset,
        offset_var=var[-1],
        prior=model.prior,
        channel=problem.channel.with_estimates(var=model.channel.var),
        blur=finish.coder.blur(evidence, var),
        dead=np.flatnonzero(finish.pool.dead_features).tolist(),
    )


def shaped(fit: Fit, shaping: Shaping | None) -> Fit:
    """With the atoms' prior brought in, if there is one."""
    if shaping is None:
        return fit
    (atoms, var), (mean, spread) = shaping(fit.atoms, fit.atoms_var)
    fit = replace(
        fit, atoms=atoms, atoms_var=var, blur=fit.blur * float(var.sum() / fit.atoms_var.sum())
    )
    return replace(fit, coefficients=mean, coefficients_var=spread) if shaping.base else fit


def learner_of(fit: Fit, blur: float = 0.0) -> Coder:
    method = EffectsCoder if fit.method == "effects" else StreamedCoder
    method = LinkedCoder if isinstance(fit.prior, Linked) else method
    channel = replace(fit.channel, var=fit.channel.noise_var + blur)
    dictionary = Dictionary(
        fit.atoms, fit.offset, fit.prior, channel, blur_share=blur / channel.var
    )
    return (method if fit.mismatch is None else ScaledCoder)(dictionary)


def coder_of(fit: Fit) -> Reader:
    """To a code, the uncertainty of the atoms is as more noise."""
    if isinstance(fit.channel, GaussianNoise):
        return learner_of(fit, fit.blur)
    return ChannelCoder(Dictionary(fit.atoms, fit.offset, fit.prior, fit.channel), fit.atoms_var)


def absorb(fit: Fit, coder: Coder, evidence: Evidence) -> Fit:
    """The fit after further samples, which weigh in by their precision."""
    if not evidence.samples:
        return fit
    var, samples = np.vstack([fit.atoms_var, fit.offset_var]), fit.samples + evidence.samples
    moved = coder.moved(coder.newton_step(evidence, 1 / var.mean(1)))
    gained = 1 / coder.variance(evidence)
    gained[:-1] = np.maximum(gained[:-1] - fit.atoms.shape[1], 0)  # the prior counts only once
    var = 1 / (1 / var + gained)
    noise = fit.channel.noise_var * (fit.samples + evidence.misfit) / samples
    return replace(
        fit,
        samples=samples,
        atoms=moved.atoms,
        atoms_var=var[:-1],
        offset=moved.offset,
        offset_var=var[-1],
        channel=fit.channel.with_estimates(var=noise),
        blur=fit.blur * fit.samples / samples,
    )
