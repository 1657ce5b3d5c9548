"""How a command ends: a summary for a person or as JSON, and an exit code."""

import json
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

import click

from daskamp.errors import ConvergenceWarning, FitError, InputError

Summary = dict[str, Any]  # "text" is for a person, and a "warning" marks a failed fit

SYSTEM, BAD_INPUT, FAILED_FIT, INTERRUPTED = 1, 2, 3, 130
_FAILURES = {
    FitError: FAILED_FIT,
    InputError: BAD_INPUT,
    OSError: SYSTEM,
    MemoryError: SYSTEM,
    KeyboardInterrupt: INTERRUPTED,
}


def summarised(command: Callable[..., Summary]) -> Callable[..., None]:
    """The command returns its summary, and prints nothing but progress."""

    @click.option("--json", "as_json", is_flag=True, help="Print the summary, or error, as JSON.")
    @click.option("--quiet", "-q", is_flag=True, help="Print only warnings and errors.")
    @wraps(command)
    def run(as_json: bool, quiet: bool, **options: Any) -> None:
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                summary = command(**options)
        except tuple(_FAILURES) as error:
            _fail(error, as_json)
        text, warning = summary.pop("text"), summary.get("warning")
        if as_json or not quiet:
            click.echo(json.dumps(summary, default=_plain) if as_json else text)
        if warning:
            click.echo(f"Warning: {warning}", err=True)
            raise click.exceptions.Exit(FAILED_FIT)

    return run


def shows_progress() -> bool:
    return not click.get_current_context().params["quiet"]


def _fail(error: BaseException, as_json: bool) -> NoReturn:
    code = next(code for kind, code in _FAILURES.items() if isinstance(error, kind))
    message = str(error) or {INTERRUPTED: "Interrupted."}.get(code, "Out of memory.")
    if as_json:
        click.echo(json.dumps({"error": message, "exit_code": code}))
    click.echo(f"Error: {message}", err=True)
    raise click.exceptions.Exit(code)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def fit_summary(result: Any, troubles: dict[str, str], opening: str, **facts: Any) -> Summary:
    """What the store of every fit has, after its own opening words and facts."""
    facts |= {
        name: result.attrs[name] for name in ("n_samples", "method", "stop_reason", "noise_var")
    }
    facts["sweeps"] = len(result.history)
    ending = "method {method}, {stop_reason} after {sweeps} sweeps, noise variance {noise_var:.3g}"
    text = f"{opening}: {ending.format(**facts)}"
    return {"text": text, **facts, "warning": troubles.get(facts["stop_reason"])}


def wrote(summary: Summary, *paths: Any) -> Summary:
    lines = [*filter(None, [summary["text"]]), *(f"Wrote {path}" for path in paths)]
    return {**summary, "text": "\n".join(lines), "wrote": list(map(str, paths))}
