"""Learn atoms that each mix six cosines, with and without the cosines as a base."""

from figures import compare_atoms, options, sparse_signals

import daskamp

given, rng = options(__doc__)
base = daskamp.operators.DCT(96).H
atoms = (base @ sparse_signals(rng, 80, 96, 6).T).T
data = sparse_signals(rng, 3000, 80, 4) @ atoms + 0.03 * rng.standard_normal((3000, 96))

models = {
    "With the base": daskamp.DictionaryLearning(80, base=base).fit(data),
    "Without": daskamp.DictionaryLearning(80).fit(data),
}
compare_atoms("Atoms that are sparse in cosines", models, atoms, given.output)
