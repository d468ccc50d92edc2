"""Representations of the fields. Neither imports the other."""
