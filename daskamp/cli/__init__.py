"""The `daskamp` command. Each command imports what it needs only when it runs."""

from typing import Any

import click

from daskamp.cli.certificates import certificates
from daskamp.cli.complete import complete
from daskamp.cli.demo import demo
from daskamp.cli.denoise import denoise
from daskamp.cli.jobs import calibrate, learn, plan
from daskamp.cli.recover import recover
from daskamp.errors import InputError


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(str(error)) from None
        except OSError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[learn, calibrate, recover, complete, plan, denoise, demo, certificates],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="daskamp")
def main() -> None:
    """Learn dictionaries, calibrate, recover signals and complete matrices, with error bars."""
