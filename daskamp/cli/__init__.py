"""The `daskamp` command. Each command imports what it needs only when it runs."""

import atexit
import gc

import click

from daskamp.cli.certificates import certificates
from daskamp.cli.complete import complete
from daskamp.cli.demo import demo
from daskamp.cli.denoise import denoise
from daskamp.cli.files import convert, export
from daskamp.cli.inpaint import inpaint
from daskamp.cli.jobs import calibrate, learn, plan
from daskamp.cli.recover import recover
from daskamp.cli.report import report

_JOBS = learn, calibrate, recover, complete, denoise, inpaint


@click.group(
    commands=[*_JOBS, report, convert, export, plan, demo, certificates],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="daskamp")
def main() -> None:
    """Learn dictionaries, calibrate instruments and recover signals, with error bars.

    \b
    daskamp learn measurements/ -n 20 -o model.zarr
    daskamp report model.zarr --data measurements/
    daskamp export model.zarr -o model.mat

    \b
    Exit codes: 0 done; 1 the system failed, as with a full disk; 2 bad input;
    3 the fit failed, and what was written is not to be trusted; 130 interrupted.
    """
    atexit.register(gc.freeze)  # collecting the libraries' objects would take half a second
