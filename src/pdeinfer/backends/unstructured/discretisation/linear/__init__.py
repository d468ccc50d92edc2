"""Solve with the Jacobian: by its factors, or by iteration where those would cost too much."""
