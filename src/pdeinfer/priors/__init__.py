"""Gaussian process priors on functions and on model discrepancy, and their linear update by the data."""
