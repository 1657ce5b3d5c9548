"""Recovery: the codes, for a Φ that is given."""
