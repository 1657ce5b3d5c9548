"""From settings and data to a checked job of completion. A `model` is as in `jobs`."""

from collections.abc import Sequence
from typing import Any

from daskamp.channels import GaussianNoise, Outliers
from daskamp.engine.completing import CompletionJob
from daskamp.errors import InputError
from daskamp.estimators.settings import check_run, plain_settings, seed_of, whole_number
from daskamp.solvers.completion.schedule import METHODS
from daskamp.storage.observations import Observations

Names = Sequence[str | int] | None


def completion_job(model: Any, data: Any, columns: Names, decimal: str | None) -> CompletionJob:
    whole_number("rank", model.rank, 1, optional=True)
    check_run(model, METHODS)
    most = METHODS.get(model.method, METHODS["amp"]).most_rank
    if model.rank and model.rank > most:
        raise InputError(f"rank={model.rank} is past the limit of {most} for this method.")
    channel = GaussianNoise() if model.channel is None else model.channel
    if type(channel) not in (GaussianNoise, Outliers):
        raise InputError(
            f"channel must be daskamp.channels.GaussianNoise() or Outliers(), not {channel!r}."
        )
    settings, seen = plain_settings(model, "rank"), Observations(data, columns, decimal)
    rank, max_iter, seed = settings["rank"], settings["max_iter"], seed_of(model)
    return CompletionJob(seen, rank, model.method, channel.as_given(), max_iter, seed, settings)
