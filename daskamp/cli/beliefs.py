"""The options that name a prior and a channel."""

from typing import Any

import click

from daskamp.cli.options import POSITIVE
from daskamp.errors import InputError

_PRIORS = {
    "bernoulli-gaussian": ("BernoulliGaussian", {}),
    "mixture": ("GaussianMixture", {}),
    "laplace": ("Laplace", {}),
    "lasso": ("Laplace", {"estimate": "map"}),
    "non-negative": ("NonNegative", {}),
    "chain": ("Chain", {}),
}
_CHANNELS = {
    "gaussian": "GaussianNoise",
    "per-sensor": "SensorNoise",
    "outliers": "Outliers",
    "quantised": "Quantised",
}
PRIORS = click.Choice(list(_PRIORS))
BELIEFS = [
    click.option(
        "--prior",
        type=PRIORS,
        help="The kind of codes. Its parameters are learned.",
    ),
    click.option("--alphabet", metavar="A,B,...", help="Instead, the values that a code can take."),
    click.option(
        "--groups",
        metavar="SIZE|PATH",
        help="Instead, atoms that are on together: the size of a group, or each atom's label.",
    ),
    click.option(
        "--tree",
        metavar="CHILDREN|PATH",
        help="Instead, a tree: how many children an atom has, or each atom's parent (-1 for none).",
    ),
    click.option(
        "--channel",
        type=click.Choice(list(_CHANNELS)),
        help="The kind of noise. Quantised is one bit, unless --step is given.",
    ),
    click.option("--step", type=POSITIVE, help="The samples were rounded to multiples of this."),
    click.option("--noise-var", type=POSITIVE, help="The noise's variance, if it is known."),
]


NAMES = ("prior", "alphabet", "groups", "tree", "channel", "step", "noise_var")


def named_prior(name: str | None) -> Any:
    from daskamp import priors

    return name and getattr(priors, _PRIORS[name][0])(**_PRIORS[name][1])


def beliefs(
    prior: str | None,
    alphabet: str | None,
    groups: str | None,
    tree: str | None,
    channel: str | None,
    step: float | None,
    noise_var: float | None,
) -> tuple[Any, Any]:
    from daskamp import channels, priors
    from daskamp.storage.sources import open_vector

    if sum(map(bool, (prior, alphabet, groups, tree))) > 1:
        raise InputError("Give only one of --prior, --alphabet, --groups and --tree.")
    if step and channel not in (None, "quantised"):
        raise InputError("--step is for the quantised channel.")
    codes = named_prior(prior)
    if shape := groups or tree:
        kind = priors.Groups if groups else priors.Tree
        codes = kind(int(shape) if shape.isdecimal() else open_vector(shape))
    if alphabet:
        try:
            values = [complex(value) for value in alphabet.split(",")]
        except ValueError:
            raise InputError(
                f"--alphabet takes numbers such as -1,0,1, not {alphabet!r}."
            ) from None
        codes = priors.Alphabet([value if value.imag else value.real for value in values])
    if step:
        return codes, channels.Quantised(step, var=noise_var)
    return codes, getattr(channels, _CHANNELS[channel or "gaussian"])(var=noise_var)
