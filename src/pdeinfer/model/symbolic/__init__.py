"""Expressions: from text to SymPy, their derivatives and switches, and their numerical values."""
