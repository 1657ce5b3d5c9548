"""Calibration: Φ from a nominal and snapshots."""
