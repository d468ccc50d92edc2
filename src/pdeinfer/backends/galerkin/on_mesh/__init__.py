"""Solve the discrete equations on one mesh: Newton's method, steps in time, and steady states."""
