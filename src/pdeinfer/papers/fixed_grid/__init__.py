"""Finite elements on a fixed grid, as in the baseline of Jekic et al."""
