"""`daskamp certificates`."""

from pathlib import Path

import click

from daskamp.cli.outcomes import Summary, summarised


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--days",
    type=click.IntRange(1, 36500),
    default=365,
    help="How long they are valid; 365 by default.",
)
@summarised
def certificates(folder: Path, days: int) -> Summary:
    """Write a cluster's TLS certificates to FOLDER.

    The scheduler, the workers and the client each get a certificate and a private key, signed by a
    new authority whose own key is discarded. Whoever holds any of the keys can run code on the
    cluster.

    \b
    daskamp certificates tls
    daskamp learn data.zarr -n 128 -o model.zarr --scheduler tls://HOST:8786 --tls tls
    """
    from daskamp.engine.tls import write_certificates

    expiry = write_certificates(folder, days)
    text = f"Wrote certificates to {folder}, valid until {expiry:%Y-%m-%d}"
    return {"text": text, "wrote": [folder], "expires": expiry.isoformat()}
