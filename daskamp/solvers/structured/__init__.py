"""Dictionaries with structure: codes that switch on together, and atoms with a prior."""
