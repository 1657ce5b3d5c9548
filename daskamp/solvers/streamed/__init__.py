"""Streamed: vector AMP from scratch on every tile, with no state kept for any sample."""

from daskamp.solvers.streamed.coder import StreamedCoder
from daskamp.solvers.streamed.schedule import streamed

__all__ = ["StreamedCoder", "streamed"]
