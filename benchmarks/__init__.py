"""The problems, the peers and the measurements behind docs/benchmarks.md."""
