"""Definitions with integrals, and the quadrature that evaluates them."""
