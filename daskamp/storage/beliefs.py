"""A prior and a channel, to and from a result store."""

from typing import Any

import numpy as np

from daskamp import channels, priors
from daskamp.channels import Channel
from daskamp.errors import InputError
from daskamp.priors import Prior
from daskamp.storage.folders import Folder
from daskamp.storage.results import Result, put, put_group

_KINDS: dict[str, Any] = {
    name: getattr(module, name)
    for module in (priors, channels)
    for name in module.__all__
    if name not in ("Prior", "Channel")
}


def storable(part: Prior | Channel) -> bool:
    return type(part) in _KINDS.values()


def require_storable(*parts: Prior | Channel | None) -> None:
    for part in filter(None, parts):
        if not storable(part):
            raise InputError(
                f"A store holds no code, so it cannot hold your own {type(part).__name__}. "
                "Use fit, and pickle the model instead."
            )


def _options(prior: Prior) -> dict[str, Any]:
    names = "per_atom", "estimate", "threshold", "n_components"
    return {name: getattr(prior, name) for name in names if hasattr(prior, name)}


def plain(prior: Prior) -> dict[str, Any]:
    """A prior as it was given, for JSON: each number is a pair of its real and imaginary parts."""
    given = {name: getattr(prior.as_given(), name) for name in prior.parameters}
    values = {
        name: [np.real(value).tolist(), np.imag(value).tolist()]
        for name, value in (
            (name, np.asarray(value)) for name, value in given.items() if value is not None
        )
    }
    return {"kind": type(prior).__name__, "options": _options(prior), "values": values}


def from_plain(kind: str, options: dict[str, Any], values: dict[str, Any]) -> Prior:
    numbers = {
        name: np.real_if_close(np.add(real, np.multiply(imag, 1j)))[()]
        for name, (real, imag) in values.items()
    }
    return _built(kind, [], **options, **numbers)


def describe_channel(channel: Channel) -> dict[str, Any]:
    values = {name: np.asarray(getattr(channel, name)).tolist() for name in channel.parameters}
    return {
        "noise_var": channel.noise_var,
        "noise_learned": channel.learns("var"),
        "channel": {"kind": type(channel).__name__, "learned": sorted(channel.learned), **values},
    }


def describe(prior: Prior, channel: Channel) -> dict[str, Any]:
    """The attributes of the store."""
    described = {"kind": type(prior).__name__, "learned": sorted(prior.learned), **_options(prior)}
    return {**describe_channel(channel), "prior": described}


def write_prior(folder: Folder, prior: Prior) -> None:
    put_group(folder / "prior")
    for name in prior.parameters:
        values = np.asarray(getattr(prior, name))
        dimensions = tuple(f"{name}_{axis}" for axis in range(values.ndim))
        put(folder / "prior" / name, values.astype(np.result_type(values, np.float64)), dimensions)


def _built(kind: str, learned: list[str], **values: Any) -> Any:
    return _KINDS[kind](**values, learned=frozenset(learned))


def read_beliefs(result: Result) -> tuple[Prior, Channel]:
    attrs = result.attrs
    arrays = {
        name: result.read(f"prior/{name}") for name in _KINDS[attrs["prior"]["kind"]].parameters
    }
    return _built(**attrs["prior"], **arrays), read_channel(result)


def read_channel(result: Result) -> Any:
    attrs = result.attrs
    learned = ["var"] * attrs["noise_learned"]
    white = {"kind": "GaussianNoise", "learned": learned, "var": attrs["noise_var"]}
    return _built(**attrs.get("channel", white))
