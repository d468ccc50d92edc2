"""Quasi-random points, and the blocks in which many points are evaluated."""

from collections.abc import Iterator

import numpy as np

BLOCK = 512  # the jets of so many points stay in the processor's cache


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def kronecker(count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Return a randomly shifted Kronecker sequence in the unit cube: [count, dimension].

    Its increments are the inverse powers of the generalised golden ratio, the root of r^(d + 1) = r + 1.
    """
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    powers = ratio ** np.arange(1, dimension + 1)
    return (rng.random(dimension) + np.arange(count)[:, None] / powers) % 1
