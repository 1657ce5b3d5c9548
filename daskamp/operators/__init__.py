"""Products with Φ."""

from daskamp.operators.dense import Dense, Operator, rotated

__all__ = ["Dense", "Operator", "rotated"]
