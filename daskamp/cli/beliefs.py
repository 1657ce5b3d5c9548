"""The options that name a prior and a channel."""

from typing import Any

import click

from daskamp.errors import InputError

_PRIORS = {
    "bernoulli-gaussian": ("BernoulliGaussian", {}),
    "mixture": ("GaussianMixture", {}),
    "laplace": ("Laplace", {}),
    "lasso": ("Laplace", {"estimate": "map"}),
    "non-negative": ("NonNegative", {}),
}
_CHANNELS = {
    "gaussian": "GaussianNoise",
    "per-sensor": "SensorNoise",
    "outliers": "Outliers",
    "quantised": "Quantised",
}
_POSITIVE = click.FloatRange(min=0, min_open=True)
BELIEFS = [
    click.option(
        "--prior",
        type=click.Choice(list(_PRIORS)),
        help="The kind of codes. Its parameters are learned.",
    ),
    click.option("--alphabet", metavar="A,B,...", help="Instead, the values that a code can take."),
    click.option(
        "--channel",
        type=click.Choice(list(_CHANNELS)),
        help="The kind of noise. Quantised is one bit, unless --step is given.",
    ),
    click.option("--step", type=_POSITIVE, help="The samples were rounded to multiples of this."),
    click.option("--noise-var", type=_POSITIVE, help="The noise's variance, if it is known."),
]


def beliefs(
    prior: str | None,
    alphabet: str | None,
    channel: str | None,
    step: float | None,
    noise_var: float | None,
) -> tuple[Any, Any]:
    from daskamp import channels, priors

    if prior and alphabet:
        raise InputError("Give --prior or --alphabet, not both.")
    if step and channel not in (None, "quantised"):
        raise InputError("--step is for the quantised channel.")
    codes = getattr(priors, _PRIORS[prior][0])(**_PRIORS[prior][1]) if prior else None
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
