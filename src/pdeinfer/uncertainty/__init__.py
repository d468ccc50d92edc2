"""Intervals of the unknowns, by curvature, profile likelihood and NUTS; where to measure next."""
