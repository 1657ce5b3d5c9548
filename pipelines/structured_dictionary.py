"""Learn atoms that switch on in groups of four, with and without telling the model so."""

import warnings

import numpy as np
from figures import compare_atoms, options

import daskamp

given, rng = options(__doc__)
atoms = rng.standard_normal((64, 40))
on = np.repeat(rng.random((12_000, 16)) < 0.26, 4, axis=1)
data = (on * rng.laplace(size=on.shape)) @ atoms + 0.15 * rng.standard_normal((12_000, 40))

models = {
    "Told the groups": daskamp.DictionaryLearning(64, prior=daskamp.priors.Groups(4)).fit(data)
}
with warnings.catch_warnings(action="ignore", category=daskamp.ConvergenceWarning):
    models["Not told"] = daskamp.DictionaryLearning(64).fit(data)
compare_atoms("Atoms in groups of four", models, atoms, given.output)
