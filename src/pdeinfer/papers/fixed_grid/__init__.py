"""Finite elements on a fixed grid, as the second paper has them."""
