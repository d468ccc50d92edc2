"""The old place of `sampling.sequential_monte_carlo`."""

from pdeinfer.numerics.sampling.sequential_monte_carlo import Sample

__all__ = ["Sample"]
