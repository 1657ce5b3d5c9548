"""Stateful: bilinear AMP on blocks of Φ and X that last between sweeps."""
