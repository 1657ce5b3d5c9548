"""The checks on a dictionary or a calibration. `docs/report.md` lists their limits."""

from collections.abc import Iterator

import numpy as np

from daskamp.arrays import Array
from daskamp.reports.reasons import Reason, counted, listed, percent
from daskamp.reports.study import Study

_VAGUE = 0.3  # an atom's error bar, over its length
_FEWEST_SAMPLES, _AMPLE_SAMPLES = 4, 20  # for each atom
_RARE = 0.1  # of the use of the atom at the upper quartile
_FEWEST_USES = 40  # of that atom in the data, for a tenth of them to be more than chance
_ALWAYS_ON = 0.8
_SPIKE = 0.8  # of an atom's energy, in one feature
_NOISY = 1 / 3  # of the variance
_STRAYED = 0.5  # a column's cosine with the nominal's
_LEAST_SKILL = 0.05
_NEGLIGIBLE = 1e-4  # of the variance: what is left below this is not worth a warning
_PATTERN, _UNEVEN = 1.35, 3  # variances, over what noise would give
_FEWEST_ROWS = 100  # for the two above, and for the skill, to be more than chance


def reasons(study: Study) -> Iterator[Reason]:
    yield _stop(study)
    if study.model.stop_reason_ == "unidentified":
        yield from _spikes(study) if study.kind == "dictionary" else ()
        return  # the other checks would describe atoms that mean nothing
    own = (_nominal,) if study.kind == "calibration" else (_samples, _spare, _spikes)
    for check in (*own, _uncertainty, _sparsity, _noise, _data):
        yield from check(study)


def _has_gains(study: Study) -> bool:
    return getattr(study.model, "gains_", None) is not None


def _stop(study: Study) -> Reason:
    model, count = study.model, study.atoms.count
    if model.stop_reason_ == "converged":
        return Reason("stop", "trust", "The fit converged: more sweeps would change little.")
    if model.stop_reason_ == "max_iter":
        return Reason(
            "stop",
            "distrust",
            "The fit ran out of sweeps before it settled.",
            "Run it again with a larger `--max-iter`. If you set none, try another `--method`.",
        )
    if model.n_samples_ < _AMPLE_SAMPLES * count and not _has_gains(study):
        return _too_few(study)
    return Reason(
        "structure",
        "distrust",
        "The data look like noise: the fit predicts them no better than their average does.",
        "Check that this is the right file, and that each row is one sample (`--sample-axis`)."
        + " Check that the nominal is of this instrument." * (study.kind == "calibration"),
    )


def _too_few(study: Study) -> Reason:
    count = study.atoms.count
    return Reason(
        "samples",
        "distrust",
        f"{counted(study.model.n_samples_, 'sample')} cannot identify "
        f"{counted(count, study.noun)}.",
        f"Collect {_AMPLE_SAMPLES * count:,} or more"
        + ", or ask for fewer atoms with `-n`" * (study.kind == "dictionary")
        + ". If that does not help, the data may be only noise.",
    )


def _samples(study: Study) -> Iterator[Reason]:
    if study.model.n_samples_ < _FEWEST_SAMPLES * study.atoms.count:
        yield _too_few(study)


def _uncertainty(study: Study) -> Iterator[Reason]:
    error, noun = study.atoms.error, study.noun
    if not len(vague := np.flatnonzero(error > _VAGUE)):
        finding = f"A typical {noun} is known to within {percent(np.median(error))} of its length."
        yield Reason("uncertainty", "trust", finding)
        return
    yield Reason(
        "uncertainty",
        "distrust" if len(vague) > len(error) / 2 else "caution",
        f"The error bar is over {percent(_VAGUE)} of the length for {len(vague):,} of "
        f"{counted(len(error), noun)} (numbered {listed(vague)}).",
        "Do not read meaning into those. More samples that use them would narrow it.",
    )


def _rare(study: Study) -> Array:
    """The atoms that hardly any sample uses, with the use of their copies counted in."""
    atoms, residuals = study.atoms, study.residuals
    countable = residuals and np.quantile(residuals.use, 0.75) * len(residuals.rows) >= _FEWEST_USES
    shares = residuals.use if countable else atoms.rate
    use = np.array(atoms.power if shares is None else shares)
    # Atoms that are always on would make all the others look rare.
    usual = use if shares is None or use.min() > _ALWAYS_ON else use[use <= _ALWAYS_ON]
    least = _RARE * np.quantile(usual, 0.75)
    for twin, first in reversed(atoms.twins):
        use[first], use[twin] = use[first] + use[twin], np.nan
    return np.flatnonzero(use < least)


def _spare(study: Study) -> Iterator[Reason]:
    atoms, rare = study.atoms, _rare(study)
    needed = atoms.count - len(rare) - len(atoms.twins)
    advice = f"There may be more atoms than the data need: try `-n {needed}`."
    if atoms.twins:
        pairs = listed([f"{twin} repeats {first}" for twin, first in atoms.twins], 3)
        finding = f"Some atoms are near copies of others: {len(atoms.twins):,} in all ({pairs})."
        yield Reason("duplicates", "caution", finding, advice)
    if len(rare):
        finding = f"Hardly any samples use {counted(len(rare), 'atom')} (numbered {listed(rare)})."
        yield Reason("unused", "caution", finding, f"{advice} Keep them if you seek rare events.")
    compared = len(atoms.leading[0])
    if compared < atoms.count:
        finding = f"Only the {compared:,} strongest atoms were searched for copies."
        yield Reason("duplicates", "note", finding)
    elif needed == atoms.count:
        yield Reason("unused", "trust", "Every atom is in use, and none repeats another.")


def _spikes(study: Study) -> Iterator[Reason]:
    atoms = study.atoms
    spikes = int(np.sum(atoms.peak_share > _SPIKE))
    if atoms.features >= 8 and spikes > max(min(atoms.count, atoms.features) / 10, 1):
        yield Reason(
            "outliers",
            "caution",
            f"{spikes:,} atoms are little more than one feature each, as glitches would make them.",
            "If the data have wild values, fit again with `--channel outliers`. If some features "
            "are far larger than others, put them on one scale.",
        )


def _nominal(study: Study) -> Iterator[Reason]:
    moved, cosines = study.atoms.change
    strayed = np.flatnonzero(cosines < _STRAYED)
    if len(strayed) and not _has_gains(study) and not study.model.anchored_[strayed].all():
        yield Reason(
            "nominal",
            "distrust" if len(strayed) > len(cosines) / 4 else "caution",
            f"Calibration left little of the nominal in {counted(len(strayed), 'column')} "
            f"(numbered {listed(strayed)}), so their order may be wrong.",
            "Check that the nominal is of this instrument, or give known signals with `--pilots`.",
        )
    else:
        yield Reason("nominal", "trust", f"Calibration moved Φ by {percent(moved)} of its size.")


def _sparsity(study: Study) -> Iterator[Reason]:
    atoms, learning = study.atoms, study.kind == "dictionary"
    rate = atoms.use if atoms.rate is None else atoms.rate
    if rate is None or (not learning and (_has_gains(study) or study.model.anchored_.all())):
        return
    active, always = float(rate.sum()), int(np.sum(rate > _ALWAYS_ON))
    used = counted(max(round(active), 1), study.noun)
    finding = f"The fit expects about {used} in a sample of {atoms.features:,} features"
    if active <= atoms.features / 3 and always <= max(atoms.count / 4, 1):
        yield Reason("sparsity", "trust", f"{finding}, which is sparse.")
        return
    # A prior with always-on atoms may only be a loose fit, so it takes the data to confirm them.
    confirmed = study.residuals and np.median(study.residuals.use) > 0.5
    hopeless = active > atoms.features / 2 or confirmed
    yield Reason(
        "sparsity",
        "distrust" if hopeless and learning else "caution",
        f"{finding}, which is not sparse: mixtures of them may fit as well.",
        "Try more atoms with `-n`. If that does not help, the data are not made of a few parts at "
        "a time, and `daskamp complete` or PCA suits them better."
        if learning
        else "Give some known signals with `--pilots`.",
    )


def _noise(study: Study) -> Iterator[Reason]:
    share = study.atoms.noise_share
    if share > _NOISY:
        yield Reason(
            "noise",
            "caution",
            f"The fit takes {percent(share)} of the data's variance for noise.",
            "If the data are cleaner than that, "
            + ("try more atoms with `-n`." if study.kind == "dictionary" else "check the nominal."),
        )


def _data(study: Study) -> Iterator[Reason]:
    residuals = study.residuals
    if study.data is None:
        yield Reason(
            "unchecked",
            "note",
            "The fit has not been checked against data.",
            "Add `--data` to see the residuals, which show what the fit has missed, and to test "
            "how well it predicts.",
        )
    elif residuals is None:
        yield Reason("unchecked", "note", "Φ is too large to load, so the data were not read.")
    elif not residuals.comparable:
        channel = type(study.model.channel_).__name__
        finding = f"With the channel {channel}, the residuals are drawn but not judged."
        yield Reason("unchecked", "note", finding)
    else:
        yield _leftovers(study)
        if len(residuals.rows) >= _FEWEST_ROWS:
            yield _prediction(study)
        else:
            finding = f"It takes {_FEWEST_ROWS} samples to test for patterns and for prediction."
            yield Reason("unchecked", "note", finding)


def _prediction(study: Study) -> Reason:
    if (skill := study.residuals.skill) >= _LEAST_SKILL:
        finding = f"It predicts {percent(skill)} of the variance of entries hidden from it."
        return Reason("prediction", "trust", finding)
    return Reason(
        "prediction",
        "distrust",
        "The fit predicts hidden entries of these data hardly better than their average does.",
        "These data do not suit the model. Check that they are of the kind that was fitted.",
    )


def _leftovers(study: Study) -> Reason:
    residuals = study.residuals
    typical = float(np.median(residuals.by_sample))
    if residuals.unexplained > _NEGLIGIBLE and typical > 2:
        return Reason(
            "residuals",
            "distrust" if typical > 4 else "caution",
            f"What the fit leaves of a typical sample is {typical**0.5:,.1f} times its noise.",
            "Check that these data are of the same kind and units as those that were fitted.",
        )
    enough = len(residuals.rows) >= _FEWEST_ROWS
    if enough and residuals.unexplained > _NEGLIGIBLE and residuals.pattern > _PATTERN:
        by_feature = residuals.by_feature
        if np.nanmax(by_feature) > max(_UNEVEN * np.nanmedian(by_feature), residuals.pattern / 1.3):
            finding = f"Feature {np.nanargmax(by_feature)} is far noisier than most of the others."
            return Reason("uneven", "caution", finding, "Fit again with `--channel per-sensor`.")
        return Reason(
            "residuals",
            "caution",
            "What the fit leaves is not just noise: it holds a pattern.",
            "If these data are like the fitted ones, atoms are missing: try a larger `-n`."
            if study.kind == "dictionary"
            else "The nominal may lack a column"
            + ", or be wrong in more than its gains: try `--structure entries`" * _has_gains(study)
            + ".",
        )
    explained = percent(max(1 - residuals.unexplained, 0))
    finding = f"The fit explains {explained} of the data's variance"
    return Reason("residuals", "trust", finding + ", and leaves no strong pattern" * enough + ".")
